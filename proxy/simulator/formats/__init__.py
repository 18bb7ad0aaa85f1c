"""The wire formats, as their vendors write them."""

from proxy.simulator.formats.base import Format
from proxy.simulator.formats.bedrock import BedrockClaude, Converse
from proxy.simulator.formats.chat import Chat
from proxy.simulator.formats.gemini import Gemini
from proxy.simulator.formats.messages import Messages
from proxy.simulator.formats.plain import Completions, Speech, Transcript
from proxy.simulator.formats.responses import Responses
from proxy.simulator.formats.vertex import VertexClaude

__all__ = [
    "BedrockClaude",
    "Chat",
    "Completions",
    "Converse",
    "Format",
    "Gemini",
    "Messages",
    "Responses",
    "Speech",
    "Transcript",
    "VertexClaude",
]
