"""OpenAI's further endpoints, which a route's `endpoints` opens."""

from functools import partial

from proxy.core.request import Endpoint, Extra

_extra = partial(Extra, apis=("chat", "responses"))
_image = partial(_extra, "images", makes="image", default_model="dall-e-2")
_audio = partial(_extra, "audio", only_json=False)
_UNCOUNTED = ("text", "srt", "vtt", "verbose_json")


def _endpoint(path: str, answer_field: str, extra: Extra) -> Endpoint:
    return Endpoint(path, "chat", answer_field=answer_field, extra=extra)


EXTRAS = (
    _endpoint("completions", "choices", _extra("completions", makes="text", tokens="always")),
    _endpoint(
        "moderations",
        "results",
        _extra("moderations", tokens="never", default_model="omni-moderation-latest"),
    ),
    _endpoint("images/generations", "data", _image()),
    _endpoint("images/edits", "data", _image(takes_files=True)),
    _endpoint("images/variations", "data", _image(takes_files=True, tokens="never")),
    _endpoint("audio/speech", "", _audio(makes="audio", tokens="never")),
    _endpoint(
        "audio/transcriptions",
        "text",
        _audio(makes="text", takes_files=True, uncounted_formats=_UNCOUNTED),
    ),
    _endpoint("audio/translations", "text", _audio(makes="text", takes_files=True, tokens="never")),
    _endpoint("rerank", "", _extra("rerank")),  # Vendors name its list differently.
)
