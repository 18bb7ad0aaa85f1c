"""What a target's refusal says of it that was not known before."""

import re
from dataclasses import dataclass, replace

from proxy.config.profile import ProfileOverride
from proxy.core.failure import Failure, FailureKind

_ABOUT_STATE = re.compile(
    r"signature|thinking|encrypted.content|reasoning_(content|details|text)|'reasoning'"
    r"|item with id|expected an id|tool.call.id|tool_calls\[\d+\]\.id|extra_content"
    r"|after role .tool",
    re.IGNORECASE,
)
_MISLABELLED = re.compile(r"image.{0,40} media type", re.IGNORECASE)  # Anthropic
_LONGEST_ANSWER = re.compile(
    r"max_\w*tokens` must be less than or equal to `(\d{1,9})`"  # Groq
    r"|exceeds the model limit of (\d{1,9})"  # Bedrock
    r"|supports at most (\d{1,9}) completion tokens"  # OpenAI
    r"|max_tokens: \d+ > (\d{1,9}), which is the maximum"  # Anthropic
    r"|range of max_tokens (?:is|should be) \[1, ?(\d{1,9})\]"  # DeepSeek, Alibaba
)
_TEXT_ONLY = re.compile(
    r"image input is not supported"  # llama.cpp
    r"|is not a multimodal model"  # vLLM
    r"|missing data required for image input"  # Ollama
    r"|support image input"  # OpenRouter
    r"|doesn.t support the image content block"  # Bedrock
    r"|image_url is only supported by certain models"  # OpenAI
    r"|unknown variant `image_url`",  # DeepSeek
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Lessons:
    """Each is learned once in a request, so that the tries come to an end."""

    refuses_state: bool = False
    checks_labels: bool = False
    max_output_tokens: int | None = None
    text_only: bool = False

    def after(self, failure: Failure) -> "Lessons":
        message = failure.message
        if not self.max_output_tokens and (found := _LONGEST_ANSWER.search(message)):
            return replace(self, max_output_tokens=int(found[found.lastindex or 0]))
        if _TEXT_ONLY.search(message):
            return replace(self, text_only=True)
        if _MISLABELLED.search(message):
            return replace(self, checks_labels=True)
        if failure.kind is FailureKind.REQUEST and _ABOUT_STATE.search(message):
            return replace(self, refuses_state=True)
        return self

    def applied_to(self, profile: ProfileOverride) -> ProfileOverride:
        if self.max_output_tokens:
            profile = profile.model_copy(update={"max_output_tokens": self.max_output_tokens})
        return profile.model_copy(update={"images": False}) if self.text_only else profile
