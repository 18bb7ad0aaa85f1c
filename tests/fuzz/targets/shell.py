"""The shell rules, which only read text: no fault hides behind `unreadable`."""

from proxy.shell.calls import read_call
from proxy.shell.classifier import Classifier
from proxy.shell.limits import UnreadableError
from tests.fuzz.inputs import choose, seed
from tests.shell.corpus import ORDINARY, SHAPES, VERDICTS, matched

SOURCES = ["shell"]
_VARIANTS = [*SHAPES, "source"]


def seeds():
    for number, line in enumerate([*ORDINARY, *(command for command, _ in VERDICTS)]):
        yield seed(_VARIANTS, _VARIANTS[number % len(SHAPES)], line)
    yield seed(_VARIANTS, "source", "const r = await tools.exec_command({cmd: `ls`, a: [1]}); r.x")


def check(data):
    shape, data = choose(data, _VARIANTS)
    text = data.decode(errors="replace")
    check_call(*(("exec", text) if shape == "source" else SHAPES[shape](text)))
    # A shell runs a script's first line whatever follows it.
    assert matched("bash", f"reboot\n{text}") & {"shutdown", "unreadable"}


def check_call(tool, arguments):
    rules = matched(tool, arguments)
    # A review takes any exception for `unreadable`, so look beneath it.
    try:
        Classifier().call(read_call(tool, arguments))
    except UnreadableError:
        assert "unreadable" in rules
