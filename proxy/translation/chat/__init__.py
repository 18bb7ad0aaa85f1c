"""OpenAI Chat Completions."""

from proxy.dialects import sse
from proxy.model.api import CHAT
from proxy.translation.chat import read, state, write
from proxy.translation.chat.listen import ChatListener
from proxy.translation.chat.speak import ChatSpeaker
from proxy.translation.format import Format

FORMAT = Format(
    endpoint=CHAT,
    read=read.read,
    write=write.write,
    listener=ChatListener,
    speaker=ChatSpeaker,
    event=sse.unnamed,
    unmarked=state.unmarked,
    stateless=state.stateless,
    misordered=state.misordered,
    stored_fields=state.STORED_FIELDS,
    stored_input=state.stored_input,
)
