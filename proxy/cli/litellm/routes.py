"""LiteLLM's model groups, aliases and fallbacks, as routes."""

import re
from collections import Counter
from collections.abc import Iterator

from proxy.cli.litellm.deployments import Deployment, Deployments
from proxy.cli.litellm.providers import Block
from proxy.cli.litellm.source import Setting, Source
from proxy.config.errors import shown
from proxy.config.globs import compile_globs, matched_by_stars

_Chains = dict[str, list[Setting]]
"""The names to fall back to, by model name or `*`."""
_Step = list[Block]

_KINDS = {"context": "context_window_fallbacks", "filtered": "content_policy_fallbacks"}
_MAX_DEPTH = 5


class Routes:
    def __init__(self, source: Source, deployments: Deployments) -> None:
        self._groups, self._left_out = deployments.groups, deployments.left_out
        # As in LiteLLM, a plain name comes first, and then the longest pattern.
        patterns = (it for it in (*self._groups, *self._left_out) if "*" in it)
        self._patterns = sorted(patterns, key=lambda it: (-len(it), -it.count("*"), it))
        self._keys: dict[str, list[Setting]] = {}
        self._usual = self._chains(source.routing("fallbacks"))
        if default := source.routing("default_fallbacks"):
            self._usual["*"] = default.items()
        self._special = {kind: self._chains(source.routing(key)) for kind, key in _KINDS.items()}
        self._aliases: dict[str, str] = {}
        for block in (source.library["model_alias_map"], source.router["model_group_alias"]):
            for alias, named in block.entries().items():
                group = (named["model"] if named.is_block else named).text()
                if self._group_of(group):
                    self._aliases[alias] = group
                else:
                    named.lost(f"no imported model is named {shown(group)}")

    def build(self) -> list[Block]:
        plain = [name for name in self._groups if "*" not in name and name not in self._aliases]
        routes = {name: self._route(name) for name in plain}
        for alias, group in self._aliases.items():
            route = self._route(alias)
            if group in routes and routes[group] | {"model": alias} == route:
                routes[group]["model"] = [*_listed(routes[group]["model"]), alias]
            else:
                routes[alias] = route
        for name, settings in self._keys.items():
            if name in (*routes, *self._aliases, *self._groups, "*"):
                continue
            if "*" not in name and self._group_of(name):
                routes[name] = self._route(name)
            else:
                for setting in settings:
                    setting.lost(f"no imported model is named {shown(name)}")
        for pattern in (it for it in self._patterns if it in self._groups):
            routes[pattern] = self._route(pattern)
            if pattern.endswith("/*"):
                self._groups[pattern][0].entry["model_name"].changes(
                    "a request must name the prefix too; LiteLLM guesses it for models it knows"
                )
        for default in self._usual.get("*", [])[:1]:
            if "*" not in routes and self._group_of(default.text()):
                routes["*"] = self._route(default.text()) | {"model": "*"}
        for name, entry in self._left_out.items():
            taker = next((it for it in routes if compile_globs((it,)).fullmatch(name)), None)
            if taker and name not in self._groups:
                entry.changes(f"requests for {shown(name)} NOW GO to the route {shown(taker)}")
        return list(routes.values())

    def _chains(self, setting: Setting) -> _Chains:
        chains: _Chains = {}
        for entry in setting.items():
            if not entry.is_block:
                chains.setdefault("*", []).append(entry)
                continue
            for name, chain in entry.entries().items():
                if name in chains:
                    chain.lost("an earlier entry for this model comes first, as in LiteLLM")
                else:
                    chains[name] = chain.items() if chain.is_list or not chain else [chain]
                    self._keys.setdefault(name, []).append(chain)
        return chains

    def _group_of(self, name: str) -> str | None:
        """The group that serves a name, unless it was left out."""
        if name not in self._groups and name not in self._left_out:
            fitting = (it for it in self._patterns if compile_globs((it,)).fullmatch(name))
            name = "" if "*" in name else next(fitting, "")
        return name if name in self._groups else None

    def _meant(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _route(self, name: str) -> Block:
        steps, usual = self._steps(name), self._fallbacks(name, self._usual)
        special = {kind: self._fallbacks(name, chains) for kind, chains in self._special.items()}
        # These come first, so that a failure of their kind reaches them before the usual ones.
        kinds: dict[str, list[str]] = {}
        for kind, names in special.items():
            if names != usual[: len(names)]:
                for each in names:
                    kinds.setdefault(each, []).append(kind)
        for each, only_for in kinds.items():
            steps += [[it | {"only_for": [*only_for]} for it in step] for step in self._steps(each)]
        steps += [step for each in usual for step in self._steps(each)]

        # LiteLLM falls back on any error, but for a kind that has fallbacks of its own.
        filtered = special["filtered"] or (usual and not self._special["filtered"])
        group = self._groups[self._group_of(self._meant(name)) or ""]
        route = {
            "model": name,
            "targets": _written(steps),
            "fallback_on": ["request"] * bool(usual) + ["filtered"] * bool(filtered),
            "endpoints": sorted({it for each in group for it in each.endpoints}),
        }
        return {key: value for key, value in route.items() if value}

    def _fallbacks(self, name: str, chains: _Chains) -> list[str]:
        """A fallback's own fallbacks come before the next in the list, as in LiteLLM."""
        seen = {self._meant(name)}

        def own(name: str) -> list[Setting] | None:
            # An alias does not get the fallbacks of the group that it stands for.
            keys = (name,) if name in self._aliases else (name, self._group_of(name))
            return next((chains[key] for key in keys if key != "*" and key in chains), None)

        def follow(chain: list[Setting], depth: int) -> Iterator[str]:
            for setting in chain:
                if setting.is_block:
                    setting.lost("a fallback can only be a model's name")
                elif "*" in (each := setting.text()) or not self._group_of(self._meant(each)):
                    setting.lost(f"no imported model is named {shown(each)}")
                elif self._meant(each) not in seen:
                    seen.add(self._meant(each))
                    yield each
                    if depth < _MAX_DEPTH:
                        yield from follow(own(each) or [], depth + 1)

        chain = own(name)
        return list(follow(chains.get("*", []) if chain is None else chain, 1))

    def _steps(self, name: str) -> list[_Step]:
        """One for each `order` in the group that serves the name."""
        name = self._meant(name)
        group = self._group_of(name) or ""
        if name == group:
            stars = [f"{{{number}}}" for number in range(1, name.count("*") + 1)]
        else:
            stars = list(matched_by_stars((group,), name))
        members = self._groups[group]
        orders = sorted({it.order for it in members}, key=lambda it: (it is None, it))
        tiers = ([it for it in members if it.order == order] for order in orders)
        return [
            [each | {"model": _filled(each["model"], stars)} for each in step]
            for tier in tiers
            for step in _weighed(tier)
        ]


def _filled(model: str, stars: list[str]) -> str:
    remaining = iter(stars)
    return re.sub(r"\*", lambda _: next(remaining), model)


def _weighed(tier: list[Deployment]) -> list[_Step]:
    """One with no share of the load is tried only after those that have one."""
    by = next((at for at in range(3) if any(each.shares[at] for each in tier)), None)
    if by is None:
        return [[each.target for each in tier]]
    sharing = [each for each in tier if each.shares[by]]
    is_even = len({each.shares[by] for each in sharing}) == 1
    steps = [
        [each.target | ({} if is_even else {"weight": each.shares[by]}) for each in sharing],
        [each.target for each in tier if not each.shares[by]],
    ]
    return [step for step in steps if step]


def _written(steps: list[_Step]) -> list[Block]:
    """Targets that would have the same name get a number."""
    uses: Counter[tuple[str, str]] = Counter()
    for target in (each for step in steps for each in step):
        uses[key := (target["provider"], target["model"])] += 1
        if uses[key] > 1:
            target["name"] = f"{key[0]}/{key[1]}#{uses[key]}"
    return [{"pool": step} if len(step) > 1 else step[0] for step in steps]


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
