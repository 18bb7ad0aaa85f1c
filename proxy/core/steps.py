"""What a request's history tells of an agent's work, in any format."""

from typing import NamedTuple


class Called(NamedTuple):
    id: str
    name: str
    arguments: object
    """JSON or free text, or the decoded object."""


class Returned(NamedTuple):
    id: str
    content: object


class Asked(NamedTuple):
    """A user's message that holds no tool's result."""

    content: object


Step = Called | Returned | Asked
