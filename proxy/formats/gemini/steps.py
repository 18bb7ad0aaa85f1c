"""The calls, results and questions in one turn of a Gemini history."""

from proxy.core.steps import Asked, Called, Returned, Step
from proxy.formats.base import Json, members, string
from proxy.formats.gemini.parts import CallNames, parts_of, pick


def steps_in(content: Json) -> list[Step]:
    names, steps = CallNames(), list[Step]()
    for part in parts_of(content):
        if call := members(pick(part, "functionCall")):
            steps.append(Called(names.of(call), string(call.get("name")), call.get("args")))
        elif result := members(pick(part, "functionResponse")):
            steps.append(Returned(names.of(result), [result.get("response"), result.get("parts")]))
    return steps if steps or content.get("role") == "model" else [Asked(content.get("parts"))]
