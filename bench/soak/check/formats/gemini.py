"""Google's generateContent."""

import json

from bench.soak.check.formats.reading import Json, Reading, require


class Gemini:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._id: str | None = None

    def whole(self, body: Json) -> None:
        self.event(None, body)

    def event(self, name: str | None, chunk: Json) -> None:
        reading = self._reading
        if name == "error":
            reading.error, reading.over = chunk["error"]["message"], True
            return
        self._id = self._id or chunk["responseId"]
        require(chunk["responseId"] == self._id, "the id changes")
        (candidate,) = chunk["candidates"]
        require(candidate["content"]["role"] == "model", "the turn is not the model's")
        for part in candidate["content"].get("parts", ()):
            self._part(part)
        if reason := candidate.get("finishReason"):
            finishes = {"STOP": "calls" if reading.calls else "stop", "MAX_TOKENS": "limit"}
            reading.finish, reading.over = finishes[reason], True

    def _part(self, part: Json) -> None:
        reading = self._reading
        if call := part.get("functionCall"):
            require(reading.calls or part.get("thoughtSignature"), "the first call is not signed")
            reading.call(call["id"], call["name"], json.dumps(call["args"]), closed=True)
        elif part.get("thought"):
            reading.reasoning += part["text"]
        else:
            reading.text += part["text"]
