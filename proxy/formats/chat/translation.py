"""OpenAI Chat Completions."""

from proxy.core.api import CHAT
from proxy.formats import sse
from proxy.formats.chat import decode_request, encode_request, state
from proxy.formats.chat.encode_response import ChatResponseEncoder
from proxy.formats.chat.listen import ChatListener
from proxy.formats.format import Format

FORMAT = Format(
    endpoint=CHAT,
    read=decode_request.read,
    write=encode_request.write,
    listener=ChatListener,
    speaker=ChatResponseEncoder,
    event=sse.unnamed,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
