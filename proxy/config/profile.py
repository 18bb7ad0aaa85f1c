"""A target's `profile`: what the operator knows better about its model than backstay does."""

from typing import Annotated

from proxy.config.fields import Count, OneOrMany, Section, one_of
from proxy.core.prompt import EFFORTS

_Effort = Annotated[str, one_of("effort", EFFORTS)]


class ProfileOverride(Section):
    """What a model takes. Whatever is left out is as backstay believes of the model's name."""

    efforts: Annotated[tuple[_Effort, ...], OneOrMany] | None = None
    """The reasoning efforts that it takes; [] for none. Any other becomes the nearest of these."""
    max_output_tokens: Count | None = None
    """Its longest answer. A higher limit is lowered to this."""
    tools: bool | None = None
    """Whether it can call tools, at any of its efforts."""
    forced_calls: bool | None = None
    """Whether tool_choice can force it to call a tool."""
    json_schemas: bool | None = None
    """Whether it can hold an answer to a JSON schema."""
    images: bool | None = None
    """Whether it reads images."""
    documents: bool | None = None
    """Whether it reads PDFs."""
    sampling: bool | None = None
    """Whether it takes temperature and top_p."""
