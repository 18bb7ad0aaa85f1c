"""The three wire formats, as their vendors write them."""

from proxy.simulator.formats.base import INPUT_TOKENS, Format
from proxy.simulator.formats.chat import Chat
from proxy.simulator.formats.messages import Messages
from proxy.simulator.formats.responses import Responses

__all__ = ["INPUT_TOKENS", "Chat", "Format", "Messages", "Responses"]
