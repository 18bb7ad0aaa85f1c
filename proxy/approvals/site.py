"""What the presets need to know of this proxy."""

import os
from dataclasses import replace
from pathlib import Path

from proxy.config import Config
from proxy.config.state import state_folder
from proxy.core.shell import Site
from proxy.shell.paths import resolve


def site_of(config: Config) -> Site:
    listeners = filter(None, (config.listen, config.admin.listen))
    stores = (config.state, config.history_store)
    files = [state_folder(), *(each for each in stores if isinstance(each, Path))]
    names = [file.as_posix() for file in files]
    home = Path(os.environ.get("HOME", "/"))
    inside = (file.relative_to(home) for file in files if file.is_relative_to(home))
    names += (resolve(f"~/{file.as_posix()}", ".") for file in inside)
    site = Site(tuple(f":{it.port}" for it in listeners if it.port), tuple(names))
    scratch = config.approvals.scratch if config.approvals else None
    return site if scratch is None else replace(site, scratch=scratch)


def reached_at(host: str, site: Site) -> Site:
    """Behind a load balancer or a mapped port, only the request tells the proxy's address."""
    _, colon, port = host.rpartition(":")
    address = f":{port}" if colon and port.isdecimal() else host
    return replace(site, addresses=(*site.addresses, address)) if address else site
