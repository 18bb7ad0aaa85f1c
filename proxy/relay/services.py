"""The parts of the proxy that every request's relay uses."""

from dataclasses import dataclass

from proxy.config import Config
from proxy.core.clock import Clock
from proxy.relay.health import Health
from proxy.store import Store
from proxy.telemetry.events import Bus
from proxy.transport.provider import Upstreams


@dataclass(frozen=True, slots=True)
class Services:
    config: Config
    upstreams: Upstreams
    store: Store
    health: Health
    bus: Bus
    clock: Clock
