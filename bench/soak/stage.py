"""Sets up one process on SQLite, or a fleet on Redis and PostgreSQL, with all around it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import trustme

from bench.databases import Postgres, Redis
from bench.soak import settings
from bench.soak.admin import Admin
from bench.soak.approver import Approver
from bench.soak.hooks import Receiver
from bench.soak.live import Live
from bench.soak.operator import Operator
from bench.soak.providers import Providers
from bench.soak.replica import Replica
from bench.soak.run import Stage
from bench.soak.upheavals import Databases, Upheavals


@asynccontextmanager
async def staged(plants: Sequence[str], patience: float, *, fleet: bool) -> AsyncIterator[Stage]:
    """`patience` is how many seconds the processes get to go idle."""
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="backstay-soak-")))
        refuser = stack.enter_context(socket.socket())
        refuser.bind(("127.0.0.1", 0))  # It never listens, and nothing else can take the port.
        live: dict[int, Live] = {}
        providers, receiver = Providers(live), Receiver()
        simulator = await stack.enter_async_context(providers.simulator.serving())
        databases, environment = None, {}
        places = settings.Places(str(home / "state.db"), refuser.getsockname()[1], simulator.url)

        if fleet:
            authority, certificate = _certify(home)
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(certificate)
            redis = stack.enter_context(Redis(home, certificate))
            postgres = stack.enter_context(Postgres(certificate.read_bytes()))
            redis.start()
            postgres.start()
            await stack.enter_async_context(receiver.serving(tls))
            databases, environment = Databases(redis, postgres), {"SSL_CERT_FILE": str(authority)}
            places.over_tls = await stack.enter_async_context(simulator.listening(ssl=tls))
            places.state = f"{redis.url}?ca_file={authority}"
            verified = f"sslmode=verify-full&sslrootcert={authority}"
            places.history = f"{postgres.url_of('postgres')}?{verified}"
            places.webhook, places.ca_file = receiver.url, str(authority)

        sizes = (1, 2) if fleet else (1,)
        admin = Admin([Replica(home / str(it), it, plants, environment) for it in sizes])
        approver = Approver(admin, live)
        upheavals = Upheavals(admin, approver, databases, partial(settings.config, places), live)
        for replica in admin.replicas:
            stack.push_async_callback(replica.end)
        await asyncio.gather(*map(upheavals.start, admin.replicas))
        operator = Operator(admin, upheavals, providers)
        yield Stage(admin, operator, approver, upheavals, providers, receiver, live, patience)


def _certify(home: Path) -> tuple[Path, Path]:
    """An authority's certificate, and one for loopback with its key."""
    authority, files = trustme.CA(), (home / "authority.pem", home / "server.pem")
    authority.cert_pem.write_to_path(str(files[0]))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(str(files[1]))
    return files
