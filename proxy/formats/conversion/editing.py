"""Reading and editing a body of unchecked shape, which is its provider's to judge."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from msgspec import Raw

from proxy.core.request import Pieces, Request
from proxy.formats import forms, json
from proxy.formats.base import Json, members, objects
from proxy.formats.conversion.opaque_state import is_marked


def given(fields: Json) -> Json:
    """Without those that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def with_params(body: Json, params: Mapping[str, Any], settings: str) -> Json:
    """A target's `params` replace a body's fields, but add to the one that holds its settings."""
    if not isinstance(added := params.get(settings), dict):
        return {**body, **params}
    return {**body, **params, settings: given(members(body.get(settings)) | added)}


def missing(body: Json, defaults: Mapping[str, Any], settings: str) -> Json:
    """The changes that give a body those of a target's `default_params` that it lacks."""
    changes = {name: value for name, value in defaults.items() if body.get(name) is None}
    if isinstance(added := defaults.get(settings), dict):
        changes[settings] = added | given(members(body.get(settings)))
    return given(changes)


def remove(holder: Json, key: str, unwanted: Callable[[Json], bool]) -> bool:
    """Take objects out of a list, and tell whether there were any."""
    items = holder.get(key)
    if not isinstance(items, list):
        return False
    holder[key] = [each for each in items if not (isinstance(each, dict) and unwanted(each))]
    return len(holder[key]) < len(items)


def file_id(request: Request, history: str) -> str | None:
    """Finds an uploaded file in a history of any format. Most need no parsing to tell."""
    if b'"file_id"' in request.body:
        for part in parts(json.field(request.fields, history)):
            holders = (part, members(part.get("file")), members(part.get("source")))
            if any(holder.get("file_id") for holder in holders):
                return "file_id"
    return None


def parts(content: object) -> Iterator[Json]:
    """A history's messages, and whatever is inside them at any depth."""
    for part in objects(content):
        yield part
        yield from parts(part.get("content") or part.get("output"))


def forget_made_up(body: Json, holder: str, key: str) -> None:
    """For a hint that names an earlier answer, which the provider never gave."""
    if is_marked(members(body.get(holder)).get(key)):
        body[holder][key] = None


def with_fields(
    request: Request,
    changes: Mapping[str, object],
    write: Callable[[Mapping[str, Raw]], bytes | Pieces] = json.join_object,
) -> Request:
    """With these set in its body, or taken out if None."""
    model = str(changes.get("model", request.model))
    if request.form_type:
        form = forms.rewritten(request.body, request.form_type, changes)
        return Request(
            request.endpoint,
            form.body,
            form.fields,
            model,
            request.stream,
            form_type=form.content_type,
        )
    fields = dict(request.fields)
    for name, value in changes.items():
        if value is None:
            fields.pop(name, None)
        else:
            fields[name] = json.raw(value)
    return Request(request.endpoint, write(fields), fields, model, request.stream, request.beta)


def edited(request: Request, edit: Callable[[Json], None]) -> Request:
    """The very same request if the edit changes nothing."""
    body = json.loads(request.body)
    edit(body)
    if body == json.loads(request.body):
        return request
    data = json.dumps(body)
    return replace(request, data=data, fields=json.split_object(data))
