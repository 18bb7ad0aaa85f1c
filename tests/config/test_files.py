import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.config import Config, ConfigError, load_config

TYPED = """\
# Für das Team
providers:
  one: &shared
    api: Chat
    base_url: localhost:9
    api_key: 0123456
    headers: {anthropic-version: 2026-10-21, x-build: 010, x-debug: no}
  two:
    <<: *shared
    api: [Messages, chat]
routes:
  - model: 4.10
    targets:
      - provider: two
        model: 1e3
        params: {a: 0.5, b: "1", c: null, d: [1, True], e: {f: 2026-10-21}, g: 010, h: !!str 2}
"""


def test_values_mean_what_was_typed(load):
    config = load(TYPED, alone=True)
    two, (target,) = config.providers["two"], config.route_for("4.10").targets
    assert two.api == ("messages", "chat")
    assert two.api_key.get_secret_value() == "0123456"
    assert two.headers == {"anthropic-version": "2026-10-21", "x-build": "010", "x-debug": "no"}
    assert target.model == "1e3"
    assert target.params == {
        "a": 0.5,
        "b": "1",
        "c": None,
        "d": [1, True],
        "e": {"f": "2026-10-21"},
        "g": "010",
        "h": "2",
    }


def test_text_reaches_the_config_as_plain_str(load):
    # JSON encoders refuse subclasses of str.
    config = load(TYPED, alone=True)
    two, (target,) = config.providers["two"], config.routes[0].targets
    texts = [target.model, target.name, target.params["g"], *two.headers.values(), *target.params]
    assert {type(text) for text in texts} == {str}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_file_reads_the_same_however_it_was_saved(load, encoding, newline):
    Path("saved.yaml").write_bytes(TYPED.replace("\n", newline).encode(encoding))
    assert load_config(Path("saved.yaml")) == load(TYPED, alone=True)


@pytest.mark.parametrize(
    ("plain", "pasted", "line"),
    [("  ", "\xa0 ", 3), ("- model", "-\xa0model", 12), ("model: 1e3", "model:\xa01e3", 15)],
)
def test_no_break_space_from_a_web_page_is_named(load, refusal, plain, pasted, line):
    said = refusal(load, TYPED.replace(plain, pasted), alone=True)
    assert said.startswith(f"b.yaml:{line}: has a no-break space")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("slip", ["\tmodel: 1e3", "model: \x01", "model: [1e3"])
def test_mistake_is_told_the_same_with_any_line_end(refusal, newline, slip):
    def said(text):
        Path("b.yaml").write_bytes(text.encode())
        return refusal(load_config, Path("b.yaml"))

    text = TYPED.replace("model: 1e3", slip)
    assert said(text.replace("\n", newline)) == said(text)


def test_value_in_an_unknown_encoding_is_not_guessed(refusal):
    Path("b.yaml").write_bytes(TYPED.replace("1e3", "modèle").encode("cp1252"))
    said = refusal(load_config, Path("b.yaml"))
    assert said.startswith("b.yaml:15: routes[0].targets[0].model: holds bytes that are not UTF-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stiky: {}", "1: stiky: unknown key; did you mean sticky?"),
        ("colours: {failures: 5}", "1: colours: unknown key"),
        ("sessions:\n  colour: 5", "2: sessions.colour: unknown key"),
        ("retry:\n  heartbeat: 1", "2: retry.heartbeat: unknown key; it belongs at the top"),
        ("heartbeat: 1\nheartbeat: 2", "2: heartbeat: repeats the key on line 1"),
        ("heartbeat: soon", "1: heartbeat: not a duration"),
        ("heartbeat: 0", "1: heartbeat: must be more than zero"),
        ("heartbeat: ${NOT_SET}", "1: heartbeat: the variable NOT_SET is not set"),
        ("heartbeat: ${NOT SET}", "1: heartbeat: holds a malformed variable"),
        ("heartbeat: $HEART_BEAT", "1: heartbeat: looks like a variable with no braces"),
        ("sticky:", "1: sticky: has no value"),
        ("sticky: {ttl: null}", "1: sticky.ttl: not a lifetime"),
        ("retry: {attempts: 1.5}", "1: retry.attempts: must be a whole number"),
        ("retry: {attempts:3}", "1: retry.attempts...: has no space after its colon"),
        ("retry:\n\tattempts: 3", "2: retry.attempts: has a tab"),
        ("\nretry: {attempts: ${N}}", "2: retry: has a variable inside {...}"),
        ("retry: {attempts: 3", "1: retry: has a `{` or `[` that is malformed"),
        ("retry:\n    attempts: 3\n  backoff: 1", "3: retry.backoff: is not lined up"),
        ("listen: localhost", "1: listen: not an address"),
        ("listen: localhost:70000", "1: listen: the port is too high"),
        ("state: redis://:hunter2@h", "1: state: is shared, but each replica"),
        ("state: postgres://me:hunter2@h", "1: state: this kind of URL is not supported"),
        ("state: .", "1: state: is a folder"),
        ("state: \u201cmemory\u201d", "1: state: is in curly quotes"),
        ("state: !env STATE", "1: state: starts with `!`"),
        ('state: "C:\\data"', "1: state: has a backslash"),
        ("```yaml", "1: is a Markdown fence"),
        ("%YAML 1.7\n---", " is not valid YAML"),
        ("state: a\x01", "1: state: holds a control character"),
        ("state: memory\n---", "2: state: starts a second document"),
        ("allowed_origins: *", "1: allowed_origins: starts with `*`"),
        ("allowed_origins: '*'", "1: allowed_origins[0]: wildcards are not allowed"),
        ("allowed_origins:\n- https://a\n- https://b/c", "3: allowed_origins[1]: not an origin"),
        ("retry: &loop {a: *loop}", "1: nests too deeply"),
        ("retry: &loop {<<: *loop}", "1: nests too deeply"),
    ],
)
def test_mistake_gives_one_line_with_file_line_key_and_fix(load, refusal, text, message):
    (line,) = refusal(load, text).splitlines()
    assert line.startswith(f"b.yaml:{message}")
    assert "; " in line
    assert "hunter2" not in line


def test_mistakes_are_reported_together_in_the_files_order(load, refusal):
    text = """\
        routes:
          - modle: a
            targets: [{provider: locl}]
        providers:
          local: {base_url: "${NOT_SET}"}
          other: {api: chat}
        """
    assert [line.split(": ")[:2] for line in refusal(load, text, alone=True).splitlines()] == [
        ["b.yaml:2", "routes[0].modle"],
        ["b.yaml:3", "routes[0].targets[0].provider"],
        ["b.yaml:5", "providers.local.base_url"],
        ["b.yaml:6", "providers.other.base_url"],
    ]


@pytest.mark.parametrize(
    "line",
    [
        "{key:hunter2}",
        "{key hunter2}",
        "{key=hunter2}",
        "{sk-hunter2}",
        "{kye: hunter2}",
        "{key: [hunter2]}",
        "{key: hunter2, key: hunter2}",
        "{key: *hunter2}",
        "{key: !hunter2 }",
        '{key: "hunter2}',
        '{key: "${sk-hunter2}"}',
        "hunter2",
        "key: hunter2",
    ],
)
def test_slip_beside_a_secret_does_not_print_it(load, refusal, line):
    assert "hunter2" not in refusal(load, f"clients:\n  a: {line}")


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "is empty"), ("# nothing\n", "is empty"), ("- a", "is not a block of keys")],
)
def test_file_with_no_keys_is_refused(load, refusal, text, message):
    assert refusal(load, text, alone=True).startswith(f"b.yaml:1: the file {message}")


def test_missing_file_and_folder_are_told_apart(refusal):
    assert refusal(load_config, Path("absent.yaml")).startswith("absent.yaml: no such file")
    assert refusal(load_config, Path()).startswith(".: is a folder")


_SLIPS = [*" \t\n:-{}[],'\"#*&!|>%@?\\$~\0é", "", "null", "<<: ", "${", "\\U9", ": ", "- "]
_EDITS = st.tuples(st.integers(0, len(TYPED)), st.integers(0, 12), st.sampled_from(_SLIPS))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(edits=st.lists(_EDITS, min_size=1, max_size=3))
def test_damaged_file_loads_or_is_refused_with_its_name(tmp_path_factory, edits):
    text = TYPED
    for start, length, slip in edits:
        text = text[:start] + slip + text[start + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(text, "utf-8")
    try:
        assert isinstance(load_config(path), Config)
    except ConfigError as error:
        for line in str(error).split("\n"):
            assert re.fullmatch(rf"{re.escape(str(path))}(:\d+)?: .+; .+", line)
