"""The formats that are fuzzed, by the side that can speak them."""

from collections import namedtuple

from tests.support.formats import CHAT, MESSAGES, RESPONSES

_Api = namedtuple("_Api", "name history")

GEMINI, CONVERSE = _Api("gemini", "contents"), _Api("converse", "messages")
CLIENTS = (CHAT, RESPONSES, MESSAGES, GEMINI)
PROVIDERS = (*CLIENTS, CONVERSE)
