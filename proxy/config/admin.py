"""The admin API's settings."""

from proxy.config.address import Listen
from proxy.config.fields import Key, Section


class Admin(Section):
    """How operators reach the admin API."""

    token: Key | None = None
    """Default: one that is generated and kept in the user's state folder."""
    listen: Listen | None = None
    """A second HOST:PORT, to which /admin and /metrics move."""
