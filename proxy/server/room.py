"""`limits.concurrent` and `limits.buffered`, which stalled uploads cannot keep from others."""

from collections.abc import Callable

from proxy.core.failure import overloaded
from proxy.relay.memory import FULL, MemoryLimit, MemoryReservation
from proxy.server.active import ActiveRequest


class Room:
    """When it is full, the client whose unfinished uploads take the most loses its oldest."""

    def __init__(self, buffered: int) -> None:
        self.budget = MemoryLimit(buffered, self._reclaim)
        self._seated: set[ActiveRequest] = set()
        self._uploads: dict[ActiveRequest, None] = {}
        """The oldest first."""

    def enter(self, active: ActiveRequest, limit: int, *, uploading: bool) -> None:
        """Raises ProxyError if `limit` requests are in, and none gives way."""
        if len(self._seated) >= limit:
            message = f"backstay is at limits.concurrent ({limit})."
            if (upload := self._first_to_go(lambda _: 1)) is None:
                raise overloaded(message)
            self._turn_out(upload, message)
        self._seated.add(active)
        if uploading:
            self._uploads[active] = None

    def uploaded(self, active: ActiveRequest) -> None:
        self._uploads.pop(active, None)

    def leave(self, active: ActiveRequest) -> None:
        self._seated.discard(active)
        self._uploads.pop(active, None)
        active.lease.hold(0)

    def _reclaim(self, needy: MemoryReservation) -> bool:
        upload = self._first_to_go(lambda it: it.lease.size)
        if upload is None or upload.lease is needy:
            return False
        self._turn_out(upload, FULL)
        return True

    def _first_to_go(self, share: Callable[[ActiveRequest], int]) -> ActiveRequest | None:
        by_client: dict[str | None, list[ActiveRequest]] = {}
        for upload in filter(share, self._uploads):
            by_client.setdefault(upload.turn.client, []).append(upload)
        # A client's only upload keeps its place, as any other request does.
        hoards = [each for each in by_client.values() if len(each) > 1]
        return max(hoards, key=lambda each: sum(map(share, each)))[0] if hoards else None

    def _turn_out(self, upload: ActiveRequest, message: str) -> None:
        upload.refuse(overloaded(message))
        self.leave(upload)
