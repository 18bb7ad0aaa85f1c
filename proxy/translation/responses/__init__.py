"""OpenAI Responses."""

from proxy.dialects import sse
from proxy.model.api import RESPONSES
from proxy.translation.format import Format
from proxy.translation.responses import read, state, write
from proxy.translation.responses.listen import ResponsesListener
from proxy.translation.responses.speak import ResponsesSpeaker

FORMAT = Format(
    endpoint=RESPONSES,
    read=read.read,
    write=write.write,
    listener=ResponsesListener,
    speaker=ResponsesSpeaker,
    event=sse.named,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
