import subprocess
import sys

import pytest

from proxy.core.shell import Site
from proxy.shell import review
from proxy.shell.tools import is_shell_tool, runs_commands
from tests.shell.corpus import matched


@pytest.mark.parametrize(
    "name",
    ["Bash", "container.exec", "functions.exec_command", "mcp__server__bash", "RUN_TERMINAL_CMD"],
)
def test_shell_tools_are_known_in_any_case_and_namespace(name):
    assert is_shell_tool(name)


@pytest.mark.parametrize("name", ["", "Read", "BashOutput", "apply_patch", "mcp__bash__search"])
def test_other_tools_are_not_shell_tools(name):
    assert not is_shell_tool(name)


def test_naming_a_tool_loads_no_parser():
    script = (
        "import sys, proxy.shell as shell; shell.tools.is_shell_tool('Bash');"
        "sys.exit('tree_sitter' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_powershell_grammar_is_loaded_only_for_powershell():
    script = (
        "import sys, proxy.shell as shell; shell.review('Bash', {'command': 'rm -r a'});"
        "sys.exit('tree_sitter_powershell' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("tool", "arguments", "rules"),
    [
        ("PowerShell", {"command": "del a.txt; echo `'"}, set()),
        ("PowerShell", {"command": "rm -r ~\\"}, {"wipe-home", "recursive-delete"}),
        ("exec_command", {"cmd": "del a -r", "shell": "C:\\bin\\pwsh.exe"}, {"recursive-delete"}),
        ("shell", {"command": ["powershell.exe", "-Command", "ls | rm"]}, {"bulk-delete"}),
        ("cmd", {"command": "echo it's done & del a.txt"}, set()),
    ],
)
def test_a_call_that_names_its_shell_is_read_in_that_one(tool, arguments, rules):
    assert matched(tool, arguments) == rules


@pytest.mark.parametrize(
    ("scratch", "command", "passes"),
    [
        ((), "rm -r /tmp/a", False),
        ((), 'rm -r "$(mktemp -d)"', False),
        (("/srv/work/",), "rm -r /srv/work/a", True),
        (("/srv/work",), "rm -r /tmp/a", False),
        (("~/trials",), 'rm -r "$HOME/trials/a"', True),
        (("D:\\trials",), "Remove-Item d:\\trials\\a -Recurse", True),
        (("/home",), "rm -r /home/ada", False),
    ],
)
def test_scratch_folders_are_the_sites_own(scratch, command, passes):
    assert (not review("bash", command, Site(scratch=scratch)).rules) == passes


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("rm -r src/app", False),
        ('rm -r "$PWD/src"', False),
        ("cd src && rm -r app", False),
        ("git reset --hard", False),
        ("echo A=1 > .env", False),
        ("rm -r /tmp/probe", True),
        ("cd /tmp/probe && rm -r src", True),
    ],
)
def test_project_in_a_temp_folder_keeps_its_guard(command, passes):
    assert (not matched("exec_command", {"cmd": command, "workdir": "/tmp/shop"})) == passes


@pytest.mark.parametrize("tool", ["run_commands", "mcp__box__ssh_batch"])
@pytest.mark.parametrize(
    "commands", [["ls", "rm -r a"], ["ls", {"command": "rm", "args": ["-r", "a"]}]]
)
def test_each_of_several_commands_is_judged(tool, commands):
    assert runs_commands(tool, {"commands": commands})
    assert matched(tool, {"commands": commands}) == {"recursive-delete"}


def test_line_typed_into_a_console_is_judged():
    assert matched("write_stdin", {"chars": "Order.destroy_all\n"}) == {"drop-database"}
    assert matched("write_stdin", {"chars": "grep -r Order.destroy_all\n"}) == set()


def test_command_given_as_a_list_is_not_parsed_again():
    assert matched("shell", {"command": ["echo", "a; rm -rf /"]}) == set()
    assert matched("shell", {"command": ["rm", "-r", "a b"]}) == {"recursive-delete"}


def test_separate_arguments_belong_to_the_command():
    assert matched("run_command", {"command": "rm", "args": ["-r", "a"]}) == {"recursive-delete"}


def test_every_field_that_may_hold_the_command_is_judged():
    assert matched("bash", {"command": "ls", "cmd": "reboot"}) == {"shutdown"}


def test_working_folder_counts_like_cd():
    assert "wipe-root" in matched("exec_command", {"cmd": "rm -rf .", "workdir": "/"})


@pytest.mark.parametrize("keys", ["", "y\n", "q", "\x03", "ls\r"])
def test_everyday_keys_pass(keys):
    assert matched("write_stdin", {"session_id": 1, "chars": keys}) == set()


def test_typed_sql_is_judged():
    assert matched("write_stdin", {"chars": "DROP TABLE t;\n"}) == {"destructive-sql"}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash", None),
        ("bash", {}),
        ("bash", {"command": 7}),
        ("bash", {"command": []}),
        ("bash", {"command": ["ls", None]}),
        ("bash", {"command": "ls\0"}),
        ("shell", {"commands": "ls"}),
        ("exec_command", {"cmd": "ls", "shell": "python3"}),
        ("write_stdin", {"chars": ["ls"]}),
        ("write_stdin", {"chars": "echo \x15reboot\n"}),
    ],
)
def test_arguments_of_an_unexpected_shape_are_unreadable(tool, arguments):
    assert "unreadable" in matched(tool, arguments)


def test_command_text_leaves_out_remarks():
    calls = [
        ("Bash", {"command": "rm -r a", "description": "Tidy", "timeout": 5}),
        ("exec_command", {"cmd": "rm -r a", "yield_time_ms": 100}),
        ("exec", "text(await tools.exec_command({cmd: 'rm -r a', yield_time_ms: 5 * 100}))"),
    ]
    assert {review(*call).command for call in calls} == {"rm -r a"}


def test_calls_that_could_run_different_commands_never_share_a_text():
    calls = [
        ("bash", {"command": "rm a b"}),
        ("bash", {"command": "rm a b", "workdir": "/x"}),
        ("bash", {"command": "rm a b", "workdir": "/y"}),
        ("bash", {"command": "rm a b", "env": {"PATH": "."}}),
        ("shell", {"command": ["rm", "a b"]}),
        ("shell", {"command": ["rm", "a", "b"]}),
        ("shell", {"commands": ["rm", "a", "b"]}),
        ("write_stdin", {"chars": "rm a b", "session_id": 1}),
        ("write_stdin", {"chars": "rm a b", "session_id": 2}),
        ("exec", "tools.exec_command({cmd: 'rm a b', workdir: x})"),
        ("exec", "tools.exec_command({cmd: 'rm a b', workdir: y})"),
        ("exec", "tools.exec_command({cmd: 'rm a b'}); tools.apply_patch('p')"),
        ("exec", "tools.exec_command({cmd: 'rm a b'}); eval(x)"),
        ("bash", {"command": 1}),
        ("bash", {"command": 2}),
    ]
    texts = [review(*call).command for call in calls]
    imitations = [review("bash", text).command for text in texts[1:]]
    assert len({*texts, *imitations}) == len(texts) + len(imitations)
