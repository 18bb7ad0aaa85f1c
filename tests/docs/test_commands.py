"""The manual's shell commands are run, and no example goes unchecked without a reason."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.docs import source, test_programs
from tests.docs.terminal import line_with, lines_of, output_of, started
from tests.support.formats import CHAT
from tests.support.manual import ROOT, Block, manual
from tests.support.programs import require

NOT_RUN = {
    ("README.md", "claude"): "a real agent; `make agents` runs it",
    ("docs/getting-started.md", "claude"): "a real agent; `make agents` runs it",
    ("docs/getting-started.md", "gemini"): "a real agent; `make agents` runs it",
    ("docs/getting-started.md", "python3"): "installs from the network",
    ("docs/getting-started.md", ""): "activates what pip installed",
    ("docs/getting-started.md", "pip"): "installs from the network",
    ("docs/operating.md", "docker"): "needs a Docker engine",
    ("docs/fleet.md", "docker"): "needs a Docker engine",
    ("docs/fleet.md", "kubectl"): "needs a cluster",
    (
        "docs/monitoring.md",
        "prometheus",
    ): "uses fixed ports; tests/e2e runs its config on free ones",
    ("docs/monitoring.md", "grafana"): "needs Grafana",
}
# Loaded by test_configs.py, evaluated by test_served_reference.py, or a diagram or some output.
NOT_COMMANDS = ("yaml", "promql", "text", "")
HAVE_A_TEST = [each for each in vars(test_programs).values() if isinstance(each, Block)]

# The commands that keep running, and what each says once it works.
READY = {"serve": "listening", "simulate": "http://", "--stay": "Ctrl-C", "watch": "Watching"}
LISTENERS = {"serve", "simulate", "demo"}
THE_PROXY = "http://127.0.0.1:8787/"
FREE = {"price": {"request": 0}}
SETTINGS = {"docs/clients.md": {"require_keys": True, "target_a": FREE, "target_b": FREE}}
ONE_ROUTE = "{providers: {ollama: {}}, routes: [{model: m, targets: [{provider: ollama}]}]}"


def words_of(line):
    """From the program on, without the variables that are set for it."""
    words = shlex.split(line)
    while re.match(r"\w+=", words[0]) and words[1:]:
        del words[0]
    return [Path(words[0]).name, *words[1:]]


def is_for_the_checkout(line):
    """A make target, module or script of the project's own. These take minutes, but they exist."""
    match words_of(line.partition("&&")[0]):
        case ["make", *rest]:
            return {each for each in rest if "=" not in each} <= source.make_targets()
        case ["python", "-m", module, *_]:
            return (ROOT / module.partition(".")[0]).is_dir() and find_spec(module) is not None
        case ["pytest", *rest]:
            return all((ROOT / each.partition("::")[0]).exists() for each in rest if "/" in each)
    return not line.startswith(".venv") and (ROOT / line.split()[0]).is_file()


def sorted_out(pages):
    """The lines to run, by page; the excuses that were needed; and whatever nothing checks."""
    to_run, excused, unchecked = {}, set(), []
    for block in pages.blocks:
        if block.language in NOT_COMMANDS or block in HAVE_A_TEST:
            continue
        if block.language != "sh":
            unchecked.append(f"{block}: {block.language}")
            continue
        for line in lines_of(block):
            if (excuse := (block.page, program := words_of(line)[0])) in NOT_RUN:
                excused.add(excuse)
            elif program in ("backstay", "curl", "export"):
                to_run.setdefault(block.page, []).append(line.replace(".venv/bin/", ""))
            elif not is_for_the_checkout(line):
                unchecked.append(f"{block}: {line}")
    return to_run, excused, unchecked


TO_RUN, EXCUSED, UNCHECKED = sorted_out(manual())


def test_every_example_is_checked_or_excused():
    assert not UNCHECKED, "\n".join(UNCHECKED)
    assert NOT_RUN.keys() == EXCUSED


@pytest.mark.parametrize(
    "block",
    ["python\nprint()", "bash\nbackstay demo", "sh\nmake coffee", "sh\ndocker ps", "sh\nbench/no"],
)
def test_a_new_example_that_nothing_checks_is_noticed(block):
    pages = manual().edited("docs/http.md", "# HTTP", f"```{block}\n```")
    assert len(sorted_out(pages)[2]) == len(UNCHECKED) + 1


@pytest.fixture
def run(launch, tmp_path):
    """Runs lines in turn. The first that needs a proxy starts one, which has seen a session, ID."""
    proxies = []

    async def with_a_proxy(line, settings):
        assert "://" not in line.replace(THE_PROXY, ""), f"it calls another server: {line}"
        if not proxies:
            proxies.append(await launch(admin={}, **settings))
            await proxies[0].text(CHAT, session="ID")
        return line.replace(THE_PROXY, f"{proxies[0].url}/")

    async def run(lines, **settings):
        exports = ""
        for line in lines:
            program, *arguments = words_of(line)
            if program == "export":
                exports += f"{line}; "
                continue
            if program == "curl":
                require("curl")
                line += " --fail"
            if arguments[0] in LISTENERS:
                line += " --listen 127.0.0.1:0"
                if arguments == ["serve"]:
                    (tmp_path / "backstay.yaml").write_text(ONE_ROUTE)
            else:
                line = await with_a_proxy(line, settings)
            if ready := next(filter(None, map(READY.get, arguments)), None):
                async with started(exports + line, tmp_path) as child:
                    await line_with(ready, child)
            else:
                assert await output_of(exports + line, tmp_path)

    return run


@pytest.mark.parametrize("page", TO_RUN)
async def test_the_commands_of_the_page_work(page, run):
    await run(TO_RUN[page], **SETTINGS.get(page, {}))


@pytest.mark.parametrize("line", ["backstay serve --port 1", "backstay keygen --short"])
async def test_a_command_that_does_not_work_is_noticed(line, run):
    with pytest.raises(AssertionError, match="No such option"):
        await run([line])
