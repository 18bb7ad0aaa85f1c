"""The start and the end of `backstay run`."""

import os
from dataclasses import dataclass

from proxy.config import Config
from proxy.config.keys import digest_of
from proxy.config.secrets import secrets_of
from proxy.core.runs import Exit, RunSetup
from proxy.core.secrets import variables_holding
from proxy.server.admin.operations import AdminRequest, NoParams, Operation
from proxy.store.clients import Clients


@dataclass(frozen=True, slots=True)
class RunsApi:
    config: Config
    clients: Clients

    def operations(self) -> list[Operation]:
        return [
            Operation("GET", "/admin/run-setup", self.run_setup),
            Operation("POST", "/admin/sessions/{id}/end", self.end, Exit),
        ]

    async def run_setup(self, request: AdminRequest[NoParams]) -> RunSetup:
        """What `backstay run` must know to start an agent."""
        config, key = self.config, digest_of(request.http.headers.get("x-backstay-key", ""))
        client = self.clients.owner(key)
        allowed = self.clients[client].routes if client else None
        routes = [route for route in config.routes if route.name in (allowed or [route.name])]
        providers = [config.providers[it.provider] for route in routes for it in route.targets]
        approvals = config.approvals
        return RunSetup(
            listen=str(config.listen) if config.admin.listen else None,
            needs_key=self.clients.keys_required,
            client=client,
            holds_calls=bool(approvals and (approvals.presets or approvals.rules or config.hooks)),
            keeps_history=config.history_store is not None,
            forwarded=sorted({api for it in providers if it.forward_auth for api in it.api}),
            secret_variables=variables_holding(secrets_of(config), os.environ),
            unpriced={route.name: [it.name for it in config.unpriced(route)] for route in routes},
        )

    async def end(self, request: AdminRequest[Exit]) -> Exit:
        """Say how a run's command ended. Its report takes that from the audit trail."""
        return request.params
