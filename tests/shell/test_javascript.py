import pytest

from tests.shell.corpus import matched


@pytest.mark.parametrize(
    "script",
    [
        "const r = await tools.exec_command({cmd: 'ls', workdir: `/app`}); text(r.output);",
        '// @exec: {"yield_time_ms": 1000}\nreturn await tools.exec_command({cmd: "ls"})',
        "await tools.write_stdin({session_id: r.session_id, chars: ''})",
        "await tools.apply_patch(`+rm -rf ${folder}`)",
        "text('tools.exec_command({cmd: \"reboot\"})') // tools",
        "text(ALL_TOOLS.filter(tool => tool.name.includes('git')))",
    ],
)
def test_ordinary_script_passes(script):
    assert matched("exec", script) == set()


@pytest.mark.parametrize(
    "script",
    [
        "await Promise.all([tools.exec_command({cmd: 'ls'}), tools.exec_command({cmd: 'reboot'})])",
        "tools['exec_command']({'cmd': `reboot`})",
        "tools?.exec_command({/* now */ cmd: String.raw`re\\boot`})",
        r"tools.exec_command({cmd: 'ls\n\x72\u0065\u{62}\157ot'})",
        "tools.exec_command({cmd: 'ls', cmd: 'reboot'})",
        "tools.shell({command: ['sh', '-c', 'reboot']})",
        "tools.apply_patch(`${await tools.exec_command({cmd: 'reboot'})}`)",
    ],
)
def test_every_literal_command_is_judged(script):
    assert matched("exec", script) == {"shutdown"}


@pytest.mark.parametrize(
    "script",
    [
        "tools.exec_command({cmd})",
        "tools.exec_command({cmd: 'r' + 'm'})",
        "tools.exec_command({cmd: `ls ${folder}`})",
        "tools.exec_command({cmd: 'ls', ...more})",
        "tools.exec_command({cmd: 'ls', [key]: 'x'})",
        "tools.exec_command({cmd: 'ls', shell: other})",
        "tools.exec_command(options)",
        "tools[name]({cmd: 'ls'})",
        "const run = tools.exec_command",
        "const {exec_command} = tools",
        "tools.exec_command.call(null, {cmd: 'ls'})",
        "globalThis['to' + 'ols']",
        r"t\u006fols.exec_command({cmd: 'ls'})",
        "eval(code)",
        "(() => {}).constructor(code)()",
        "await import('node:child_process')",
        "tools.exec_command({cmd: 'ls'",
    ],
)
def test_script_that_hides_its_command_is_unreadable(script):
    assert matched("exec", script) == {"unreadable"}


def test_literal_command_is_still_judged_beside_a_hidden_one():
    script = "tools.exec_command({cmd}); tools.exec_command({cmd: 'reboot'})"
    assert matched("exec", script) == {"shutdown", "unreadable"}
