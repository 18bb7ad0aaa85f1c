"""A JSON object whose text is still arriving."""

from collections import defaultdict

from proxy.formats.base import Json, string


class Draft:
    """The pieces are joined once, at the end: adding each to a string would copy all before it."""

    def __init__(self, fields: Json) -> None:
        self.fields = dict(fields)
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)

    def extend(self, field: str, piece: object) -> None:
        self._pieces[field].append(string(piece))

    def whole(self) -> Json:
        return self.fields | {
            field: string(self.fields.get(field)) + "".join(pieces)
            for field, pieces in self._pieces.items()
        }
