"""OpenAI Responses."""

from proxy.core.api import RESPONSES
from proxy.formats import sse
from proxy.formats.format import Format
from proxy.formats.responses import decode_request, encode_request, state
from proxy.formats.responses.encode_response import ResponsesResponseEncoder
from proxy.formats.responses.listen import ResponsesListener

FORMAT = Format(
    endpoint=RESPONSES,
    read=decode_request.read,
    write=encode_request.write,
    listener=ResponsesListener,
    speaker=ResponsesResponseEncoder,
    event=sse.named,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
