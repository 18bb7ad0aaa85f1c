import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.shell import review
from proxy.shell.limits import MAX_LENGTH
from tests.fuzz.targets.shell import check_call
from tests.shell.corpus import ORDINARY, SHAPES, VERDICTS, matched

EXAMPLES = [*ORDINARY, *(command for command, _ in VERDICTS)]
PIECES = [
    *"'\"`\\$(){}[]<>|&;#=*~!\n\t\r -\0\ud800é\ufdd0\ufde0",
    *["$(", "${", "$((", "<<E", "<<<", "\nE\n", ";;", "[[ ", "case ", "sh -c ", "eval "],
]
LARGE = {
    "here-document": "cat > f <<E\n" + 'a "line" of $text\n' * 6000 + "E",
    "one long line": "cat > f <<E\n" + "x $a " * 20_000 + "\nE",
    "short commands": "".join(f"touch f{n}\n" for n in range(9000)),
    "pipeline": " | ".join(f"grep -v {n}" for n in range(7000)),
    "pipeline with variables": " | ".join(f'grep "$a{n}"' for n in range(7000)),
    "list": " && ".join(f"ls $d{n}" for n in range(8000)),
    "PowerShell": "".join(f"Get-Item $a\\f{n} | Sort-Object Name\n" for n in range(1000)),
    "PowerShell string": 'Write-Host "' + "x $a " * 5000 + '"',
    "cmd": "".join(f"del /q f{n}\n" for n in range(5000)),
    "Python": "python - <<E\n" + "print(a.b('c') + d)\n" * 3000 + "E",
    # In quadratic time, these would outlast the test's time-out.
    "blank lines": "\n" * 900_000,
    "many files to a long path": "cp " + "a " * 30_000 + "b" * 200_000,
}
EXCESSIVE = {
    "length": "a" * (MAX_LENGTH + 1),
    "substitutions": "$(" * 5000 + "ls" + ")" * 5000,
    "blocks": "{ " * 5000 + "ls" + "; }" * 5000,
    "wrappers": "nice " * 5000 + "ls",
    "eval": "eval " * 5000 + "ls",
    "one input for many": "echo " + "a" * 20_000 + " | { " + "psql; " * 200 + "}",
    "one output to many": "echo " + "€" * 100_000 + " >f" * 500,
    "PowerShell blocks": "Get-Date; " + "& { " * 5000 + "}" * 5000,
    "PowerShell doubling": "$v = 'ab'; " + "$v = $v + $v; " * 60,
    "PowerShell length": "Get-Date\n" * 100_000,
    "cmd doubling": "@echo off\nset v0=ab\n"
    + "".join(f"set v{n + 1}=%v{n}%%v{n}%\n" for n in range(60)),
    "Python brackets": "python -c '" + "(" * 5000 + "'",
    "Python doubling": 'python -c \'v0="ab";'
    + "".join(f"v{n + 1}=v{n}+v{n};" for n in range(60))
    + "'",
    "braces": "echo " + "{a,b}" * 40,
    "doubling": "v0=ab; " + "".join(f"v{n + 1}=$v{n}$v{n}; " for n in range(60)),
}


@pytest.mark.parametrize("shape", LARGE)
def test_large_command_is_read_to_its_end(shape):
    assert matched("bash", f"{LARGE[shape]}\nreboot") == {"shutdown"}


@pytest.mark.parametrize("shape", EXCESSIVE)
def test_command_past_a_limit_is_unreadable(shape):
    assert matched("bash", EXCESSIVE[shape]) == {"unreadable"}


def test_deep_arguments_keep_texts_of_their_own():
    def nested(value):
        for _ in range(5000):
            value = [value]
        return review("bash", {"command": value})

    assert [rule.name for rule in nested("a").rules] == ["unreadable"]
    assert nested("a").command != nested("b").command


def damaged(chance: random.Random, text: str) -> str:
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(text))
        piece = chance.choice([chance.choice(PIECES), chance.choice(EXAMPLES), ""])
        text = text[:at] + piece + text[at + chance.randint(0, 3) :]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_damaged_call_never_raises(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        shape = chance.choice(list(SHAPES.values()))
        tool, arguments = shape(damaged(chance, chance.choice(EXAMPLES)))
        if tool == "exec" and chance.random() < 0.5:
            arguments = damaged(chance, arguments)
        check_call(tool, arguments)


def test_threads_do_not_disturb_each_other():
    expected = [review("bash", command) for command in EXAMPLES]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(review, ["bash"] * len(EXAMPLES), EXAMPLES)) == expected
