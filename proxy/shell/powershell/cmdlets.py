"""What cmdlets and .NET's methods do, told as the POSIX commands that would do the same."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from proxy.shell import paths
from proxy.shell.command import FETCHED, OWN_JOB, UNKNOWN, is_known
from proxy.shell.powershell.parameters import Bound, Value, bind
from proxy.shell.windows import cmd, places
from proxy.shell.windows.launchers import switches


class Session(Protocol):
    def run(self, words: Sequence[str], piped: Value = ()) -> Value: ...

    def enter(self, folder: str) -> None: ...

    def write(self, file: str, content: Value) -> None: ...


Cmdlet = Callable[[Session, Bound, Value], Value]
"""Takes what is piped to it, and returns its output."""

_PATH = "path literalpath filepath"
_REGISTRY = re.compile(r"hk(?:lm|cu|cr|u):|registry::", re.IGNORECASE)
_IN_MEMORY = re.compile(r"(?:env|variable|alias|function):", re.IGNORECASE)
_POSIX_OPTION = re.compile(r"-[rRf]{2}|--\w+")


def untold(*values: Value) -> Value:
    """What is made of a download is one too."""
    return [FETCHED if any(FETCHED in word for it in values for word in it) else UNKNOWN]


def _paths(bound: Bound, piped: Value = ()) -> list[str]:
    return [places.path(word) for word in bound.take(_PATH) or piped]


def _some(items: Value) -> Value:
    """After a filter, `*` no longer stands for everything."""
    return [f"{item[:-1]}?*" if item.endswith("/*") else item for item in items]


def _remove(session: Session, bound: Bound, piped: Value) -> Value:
    # By mistake, paths are often given with no commas between them.
    given = _paths(bound, piped) + [places.path(it) for rest in bound.positional for it in rest]
    if bound.named.keys() & {"filter", "include"}:
        given = [f"{path.removesuffix('/*')}/?*" for path in given or ["."]]
    targets = [path for path in given if not (_IN_MEMORY.match(path) or _REGISTRY.match(path))]
    if any(map(_REGISTRY.match, given)):
        session.run(["reg", "delete"])
        if not targets:
            return ()
    return session.run(["rm", *["-r"] * ("recurse" in bound.named), "--", *targets], piped)


def _change_property(session: Session, bound: Bound, piped: Value) -> Value:
    return session.run(["reg", "add"]) if any(map(_REGISTRY.match, _paths(bound, piped))) else ()


def _children(_: Session, bound: Bound, piped: Value) -> Value:
    folders = _paths(bound, piped) or ["."]
    names = bound.take("filter include") or ["*"]
    return [
        folder if "*" in folder and names == ["*"] else f"{folder.rstrip('/*')}/{name}"
        for folder in folders
        for name in names[:8]
    ]


def _copying(program: str) -> Cmdlet:
    def copy(session: Session, bound: Bound, piped: Value) -> Value:
        sources = piped or _paths(bound)
        targets = map(places.path, bound.take("destination newname") or ["."])
        return session.run([program, "--", *sources, *targets])

    return copy


def _write(session: Session, bound: Bound, piped: Value) -> Value:
    files = _paths(bound)
    content = bound.take("value inputobject") or piped
    for file in files:
        session.write(file, content)
    return ()


def _clear(session: Session, bound: Bound, piped: Value) -> Value:
    return session.run(["rm", "--", *_paths(bound, piped)], piped)


def _new(session: Session, bound: Bound, piped: Value) -> Value:
    names = bound.named.get("name", ())[:1]
    made = ["/".join([path, *names]) for path in _paths(bound) or ["."]]
    kind = "".join(bound.named.get("itemtype", ())).lower()
    if any(map(_REGISTRY.match, made)):
        session.run(["reg", "add"])
    elif kind in ("symboliclink", "junction"):
        session.run(["ln", UNKNOWN, *made])
    else:
        session.run(["mkdir" if kind.startswith("d") else "touch", "--", *made], piped)
    return made


def _enter(session: Session, bound: Bound, _: Value) -> Value:
    session.enter("".join(_paths(bound)[:1]) or "-")
    return ()


def _join(_: Session, bound: Bound, piped: Value) -> Value:
    folders = _paths(bound, piped)
    parts = [*bound.take("childpath"), *(it for rest in bound.positional for it in rest)]
    return ["/".join([folder, *parts]) for folder in folders]


def _each(session: Session, bound: Bound, piped: Value) -> Value:
    """Its blocks have been read. A word in their place names a member."""
    output = [word for value in bound.positional for word in value]
    if len(output) == 1 and output[0].isalpha():
        return call(session, output[0], piped, []) if output[0].lower() != "fullname" else piped
    return output


def _evaluate(session: Session, bound: Bound, piped: Value) -> Value:
    return session.run(["powershell", "-Command", "\n".join(bound.take("command") or piped)])


def _request(session: Session, bound: Bound, _: Value) -> Value:
    options = {"method": "-X", "outfile": "-o", "body": "-d"}
    given = [
        it
        for name, flag in options.items()
        for word in bound.named.get(name, ())
        for it in (flag, word)
    ]
    return session.run(["curl", *given, "--", *bound.take("uri")])


def _start(session: Session, bound: Bound, _: Value) -> Value:
    program, arguments = "".join(_paths(bound)), " ".join(bound.take("argumentlist"))
    if "".join(bound.named.get("verb", ())).lower() == "runas":
        session.run(["runas"])
    # It opens documents and addresses too.
    if is_known(program) or FETCHED in program:
        session.run(["cmd", "/c", f'"{program}" {arguments}'])
    return [OWN_JOB]


def _stop(session: Session, bound: Bound, piped: Value) -> Value:
    return session.run(["kill", *(bound.take("name inputobject") or piped)])


def _running(*words: str) -> Cmdlet:
    return lambda session, bound, piped: session.run([*words, *_paths(bound, piped)])


def _echo(session: Session, bound: Bound, piped: Value) -> Value:
    words = [word for value in bound.positional for word in value] or piped
    session.run(["echo", *words])
    return words


_BY_NAMES: dict[str, Cmdlet] = {
    "remove-item ri rm rmdir rd del erase": _remove,
    "remove-itemproperty set-itemproperty new-itemproperty rp sp": _change_property,
    "clear-itemproperty set-item si": _change_property,
    "get-childitem gci ls dir": _children,
    "get-item gi resolve-path rvpa convert-path": lambda _, bound, piped: _paths(bound, piped),
    "get-content gc cat type": _running("cat"),
    "copy-item cpi cp copy": _copying("cp"),
    "move-item mi mv move rename-item rni ren": _copying("mv"),
    "set-content add-content ac out-file tee-object tee": _write,
    "clear-content clc": _clear,
    "new-item ni": _new,
    "mkdir md": _running("mkdir"),
    "new-temporaryfile": lambda *_: [f"{places.TEMP}/{paths.FRESH}"],
    "new-guid": lambda *_: [paths.FRESH],
    "set-location sl cd chdir push-location pushd pop-location popd": _enter,
    "get-location gl pwd": _running("pwd"),
    "join-path": _join,
    "where-object where ? select-object select sort-object sort": lambda _, __, it: _some(it),
    "foreach-object foreach %": _each,
    "write-output write echo out-string": _echo,
    "invoke-expression iex": _evaluate,
    "invoke-webrequest iwr invoke-restmethod irm curl wget": _request,
    "start-process saps start": _start,
    "stop-process spps": _stop,
    "spsv": _running("stop-service"),
}
_CMDLETS = {name: cmdlet for names, cmdlet in _BY_NAMES.items() for name in names.split()}


def invoke(session: Session, name: str, arguments: Sequence[Value], piped: Value) -> Value:
    """An alias may be meant as cmd's or a POSIX command of that name, and is judged as meant."""
    lower, bound = name.lower().rpartition("\\")[2], bind(arguments)
    words = [word for value in arguments for word in value]
    if "whatif" in bound.named and ("-" in lower or lower in _CMDLETS):
        return ()
    if lower in cmd.DELETERS and switches(words)[0] & {"s", "q", "f"}:
        return [it for each in cmd.translate([lower, *words]) for it in session.run(each)]
    if lower == "rm" and any(map(_POSIX_OPTION.fullmatch, words)):
        return session.run(["rm", *map(places.path, words)])
    spelled_out = {word.lower() for word in words} & {"-method", "-uri", "-outfile"}
    if lower in _CMDLETS and (spelled_out or lower not in ("curl", "wget")):
        return _CMDLETS[lower](session, bound, piped)
    return session.run([places.path(name), *words], piped)


def call(session: Session, method: str, owner: Value, arguments: Sequence[Value]) -> Value:
    """A static method's owner is its type, in brackets."""
    method, kind = method.lower(), "".join(owner[:1]).lower()
    is_static = kind.startswith("[")
    first, *rest = (arguments or [()]) if is_static else (owner, *arguments)
    targets = [places.path(word) for word in first]
    if method in ("delete", "deletefile", "deletedirectory", "deletefolder"):
        recursive = method.endswith(("directory", "folder")) or rest[:1] not in ([], [["False"]])
        return session.run(["rm", *["-r"] * recursive, "--", *targets], untold())
    if method == "setenvironmentvariable" and len(rest) > 1 and rest[1] != ["Process"]:
        return session.run(["setx", *first, *["/m"] * (rest[1] == ["Machine"])])
    if method in ("kill", "terminate"):
        return session.run(["kill", *owner])
    if method.startswith(("writeall", "appendall")):
        return session.run(["touch", "--", *targets])
    if method == "downloadfile" and len(rest) > 1:
        return session.run(["curl", "-o", *rest[1], *rest[0]])
    if method in ("downloadstring", "downloaddata", "frombase64string"):
        return [FETCHED]
    if method == "create" and kind.endswith("scriptblock]"):
        session.run(["powershell", "-Command", *first])
        return ()
    if method == "combine":
        return ["/".join(word for value in arguments for word in value)]
    if method == "getfolderpath" and "".join(first).lower() == "userprofile":
        return ["~"]
    made = {
        "gettemppath": f"{places.TEMP}/",
        "newguid": paths.FRESH,
        "getrandomfilename": paths.FRESH,
    }
    if method in made:
        return [made[method]]
    return owner if method == "tostring" else untold(owner, *arguments)
