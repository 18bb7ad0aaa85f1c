"""Anthropic Messages."""

from proxy.dialects import sse
from proxy.model.api import MESSAGES
from proxy.translation.format import Format
from proxy.translation.messages import read, state, write
from proxy.translation.messages.listen import MessagesListener
from proxy.translation.messages.speak import MessagesSpeaker

FORMAT = Format(
    endpoint=MESSAGES,
    read=read.read,
    write=write.write,
    listener=MessagesListener,
    speaker=MessagesSpeaker,
    event=sse.named,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
