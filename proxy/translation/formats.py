"""The table of formats."""

from proxy.model.api import Api
from proxy.translation import chat, messages, responses

FORMATS = {Api.CHAT: chat.FORMAT, Api.RESPONSES: responses.FORMAT, Api.MESSAGES: messages.FORMAT}
