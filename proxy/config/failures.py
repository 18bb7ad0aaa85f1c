"""An operator's own rules for what a provider's errors mean."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from proxy.config.fields import NotEmpty, OneOrMany, Section, one_of
from proxy.config.patterns import Pattern
from proxy.core.failure import FailureKind


def _status(status: int) -> int:
    if status != 200 and not 400 <= status <= 599:
        raise ValueError("not an error's status; write 400 to 599, or 200 for an error inside one")
    return status


class FailureRule(Section):
    """Gives a kind to the errors that fit all of its conditions."""

    status: Annotated[tuple[Annotated[int, AfterValidator(_status)], ...], OneOrMany, NotEmpty] = ()
    """An HTTP status, or a list of them; 200 for an error inside a success. Default: any."""
    match: Annotated[Pattern, NotEmpty] | None = None
    """A regular expression, searched in the error's body in any case. Default: any body."""
    kind: Annotated[FailureKind, one_of("kind", tuple(FailureKind))]
    """The kind of failure, which decides whether it is retried and whether it falls back."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.status and self.match is None:
            raise ValueError("fits every error; add a status or a match")
        return self
