"""The script language."""

import re
from dataclasses import replace

import pytest

from proxy.simulator import Drop, Reply, Silence, Status
from proxy.simulator.calling import Calling
from proxy.simulator.script import Script

HEALTHY = Reply(pace=0.5)


@pytest.mark.parametrize(
    ("word", "step"),
    [
        ("ok", HEALTHY),
        ("503", Status(503)),
        ("429:30", Status(429, headers={"Retry-After": "30"})),
        ("hang", Silence()),
        ("drop", Drop()),
        ("slow:20", replace(HEALTHY, delay=20)),
        ("cut", replace(HEALTHY, fault="close")),
        ("cut:3", replace(HEALTHY, fault="close", after=3)),
        ("stall:1", replace(HEALTHY, fault="hang", after=1)),
        ("RESET:2", replace(HEALTHY, fault="reset", after=2)),
    ],
)
def test_a_word_is_a_step(word, step):
    assert Script.parse(word, HEALTHY).steps == [step]


def test_steps_repeat_and_keep_their_names():
    script = Script.parse("ok*2, 503 ,cut:1*2", HEALTHY)

    assert [script.name_of(step) for step in script.steps] == ["ok", "ok", "503", "cut:1", "cut:1"]


@pytest.mark.parametrize(
    "word",
    ["", "okay", "ok:1", "200", "600", "slow", "cut:-1", "ok*0", "run:ls", "call:x", 'run:"a"b'],
)
def test_a_bad_step_is_named_beside_the_good_ones(word):
    with pytest.raises(ValueError, match=f"^{re.escape(repr(word))} is not a step.*cut:WORDS"):
        Script.parse(f"ok,{word}", HEALTHY)


def test_arguments_may_hold_the_script_s_own_marks():
    script = Script.parse('run:"ls *,a"*2, call:Write{"a": [1, "*2"]},ok', HEALTHY)

    run, write = Calling(None, "ls *,a"), Calling("Write", {"a": [1, "*2"]})
    assert script.steps == [run, run, write, HEALTHY]
    with pytest.raises(ValueError, match="what follows 'call:Write' is not JSON"):
        Script.parse("call:Write{a}", HEALTHY)
