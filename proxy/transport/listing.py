"""Asking a provider which models it has."""

from proxy.transport.provider import Upstream

model_names = Upstream.model_names
