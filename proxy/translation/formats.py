"""The table of formats."""

from proxy.core.api import Api
from proxy.formats.chat import translation as chat
from proxy.formats.messages import translation as messages
from proxy.formats.responses import translation as responses

FORMATS = {Api.CHAT: chat.FORMAT, Api.RESPONSES: responses.FORMAT, Api.MESSAGES: messages.FORMAT}
