"""Anthropic Messages."""

from proxy.core.api import MESSAGES
from proxy.formats import sse
from proxy.formats.format import Format
from proxy.formats.messages import decode_request, encode_request, state
from proxy.formats.messages.encode_response import MessagesResponseEncoder
from proxy.formats.messages.listen import MessagesListener

FORMAT = Format(
    endpoint=MESSAGES,
    read=decode_request.read,
    write=encode_request.write,
    listener=MessagesListener,
    speaker=MessagesResponseEncoder,
    event=sse.named,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
