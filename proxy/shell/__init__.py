"""The `shell` approval preset: which rules a shell tool's call matches. It never runs anything."""

from dataclasses import dataclass

from proxy.core.shell import DEFAULT_SITE, SHELL_RULES, Rule, Site
from proxy.shell.command import is_known
from proxy.shell.file_tools import paths_in
from proxy.shell.paths import resolve
from proxy.shell.tools import NestedCall, bare_name

__all__ = ["Review", "reads_token", "review"]


@dataclass(frozen=True, slots=True)
class Review:
    rules: tuple[Rule, ...]
    """Every rule that matched, in the order of `SHELL_RULES`. With none, the call may pass."""
    command: str
    """What would run. Two calls that could run different commands never share it."""
    nested: tuple[NestedCall, ...]


def reads_token(arguments: str, site: Site) -> bool:
    """Whether a file tool's JSON, or the start of it, names the admin token or the state."""
    from proxy.shell.rules.backstay import is_secret

    return any(is_secret(resolve(path, "."), site) for path in paths_in(arguments))


def review(tool: str, arguments: object, site: Site = DEFAULT_SITE) -> Review:
    """Classify a call from its decoded JSON, or from a custom tool's free text.

    Safe to call from any thread. It never raises: what it cannot read matches `unreadable`.
    """
    # Here, so that a proxy that meets no shell call never loads the parsers.
    from proxy.shell.calls import read_call, spell_out
    from proxy.shell.classifier import Classifier

    classifier = Classifier(site)
    command = None
    nested = [NestedCall(None, arguments, certain=False)] if bare_name(tool) == "exec" else []
    try:
        call = read_call(tool, arguments)
        command, nested = call.text, [*call.nested]
        classifier.call(call)
    except Exception:
        # A limit was passed, or this package has a fault. Neither may let the call through.
        classifier.matched.add("unreadable")
    rules = tuple(rule for name, rule in SHELL_RULES.items() if name in classifier.matched)
    nested += (NestedCall("apply_patch", patch, is_known(patch)) for patch in classifier.patches)
    return Review(rules, spell_out(tool, arguments) if command is None else command, (*nested,))
