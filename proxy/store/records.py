"""A session as it is stored. A new field needs a default, so that older files still open."""

from msgspec import Struct

from proxy.model.session import Standing


class SessionRecord(Struct, omit_defaults=True):
    seen_at: float
    routes: dict[str, Standing] = {}
