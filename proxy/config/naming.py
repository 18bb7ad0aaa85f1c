"""A route's targets for the model that a client named: each with its own name for it."""

import re
from collections.abc import Mapping
from functools import partial

from proxy.config.globs import matched_by_stars
from proxy.config.providers import Provider
from proxy.config.routes import PLACEHOLDER, Route, Target
from proxy.formats import FORMATS
from proxy.formats.conversion.unfit import quoted

_SEGMENT = re.compile(r"(?!.*\.\.)(?!\.$)[\w.:@-]+", re.ASCII)


def resolved(route: Route, providers: Mapping[str, Provider], asked: str) -> Route:
    """`asked` is a name that the route matches."""
    stars = matched_by_stars(route.model, asked)
    values = {"model": asked, **{str(number): it for number, it in enumerate(stars, start=1)}}
    return route.with_targets(partial(_resolved, providers, values))


def _resolved(
    providers: Mapping[str, Provider], values: Mapping[str, str], target: Target
) -> Target:
    def filled(template: str) -> str:
        return PLACEHOLDER.sub(lambda found: values[found[1]], template)

    provider, template = providers[target.provider], target.model or "{model}"
    wanted, objection = filled(template), None
    name = provider.name_for(wanted)
    if not wanted:
        objection = f"its `model` is empty for {quoted(values['model'])}"
    elif name is None and not target.model:
        objection = (
            f"its name for {quoted(wanted)} is not known; add one to the provider's `models`"
        )
    name, base = name or wanted, filled(target.base_model) if target.base_model else wanted
    formats = provider.formats_for(f"{name} {base}")

    in_path = provider.cloud or any(FORMATS[api].endpoint.names_model for api in formats)
    from_client = [values[each] for each in PLACEHOLDER.findall(template)]
    # An ARN has a slash of its own.
    parts = from_client if template.startswith("arn:") else [name]
    if in_path and from_client and wanted not in provider.models and not _fit_for_a_path(parts):
        objection = f"the model {quoted(wanted)} cannot be part of a URL's path"

    is_own = target.model or name != values["model"]
    changes = {"model": name if is_own else None, "base_model": base}
    return target.model_copy(update={**changes, "formats": formats, "objection": objection})


def _fit_for_a_path(parts: list[str]) -> bool:
    return all(map(_SEGMENT.fullmatch, parts))
