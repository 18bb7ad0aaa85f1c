"""What a program's calls do, told as the shell commands that would do the same."""

import re
from collections.abc import Iterator

from proxy.config.patterns import linear_pattern
from proxy.shell import paths, sql
from proxy.shell.command import FETCHED, MANY, Command, is_known
from proxy.shell.inline.reader import Program
from proxy.shell.inline.tokens import JAVASCRIPT, PYTHON, Language
from proxy.shell.inline.values import UNTOLD, Arguments, Call, Value, ending, one
from proxy.shell.limits import WorkLimit
from proxy.shell.rules import http
from proxy.shell.wrapping import InnerScript

Effect = Command | InnerScript | str
"""A string is the name of a rule."""

_DELETES_TREE = ending(
    r"rmtree|rm_rf?|remove_(?:tree|dir|entry|entry_secure)|rimraf(?:Sync|\.sync)?|emptyDir(?:Sync)?"
    r"|(?:fse?|fs-extra)\.remove(?:Sync)?|(?:delete|clean)Directory"
)
_DELETES = ending(
    r"unlink(?:Sync)?|(?:os|Deno|FileUtils)\.remove(?:Sync)?|rm(?:Sync|_f)?|File\.delete"
    r"|Bun\.file\.delete"
)
_DELETES_IF_RECURSIVE = ending(r"rmdir(?:Sync)?")
_MAPS = ending("map|forEach|array_map")
_WRITES = ending(
    r"(?:write|append)(?:Text)?File(?:Sync)?|(?:File|IO|Bun)\.write|file_put_contents"
    r"|write_(?:text|bytes)|(?:os|fs|File)\.truncate(?:Sync)?"
)
_OPENS = ending("f?open")
_WRITE_MODE = re.compile("[wa][bt+]*")
_COPIES = ending(r"(?:shutil|FileUtils)\.(?:copy\w*|cp)|copyFile(?:Sync)?")
_MOVES = ending(r"(?:shutil|FileUtils)\.(?:move|mv)|os\.(?:rename|replace)|renameSync")
_ENTERS = ending("chdir")
_EVALUATES = ending(r"\A(?:exec|eval)")
_OTHER_BARE = ending("glob|home|destroy")
"""More that Perl or Ruby calls without parentheses."""

_RUNS = {
    PYTHON: ending(
        r"(?:\A|os\.)(?:system|popen|exec[lv]p?e?)|(?:\A|subprocess\.|sp\.)(?:run|call)|Popen"
        r"|check_(?:call|output)|get(?:status)?output|create_subprocess_\w+"
    ),
    JAVASCRIPT: ending(
        r"(?:exec|execFile|spawn|execa)Sync|execFile|spawn|execa(?:Command)?|\$"
        r"|(?:\A|(?:cp|child_?[pP]rocess|shell|shelljs)\.)exec|Deno\.(?:run|Command)"
    ),
}
_RUNS_ELSEWHERE = ending(
    r"(?:\A|Kernel\.|Process\.)(?:system|exec|spawn)|shell_exec|passthru|popen\d?|proc_open"
    r"|os\.execute|Open3\.\w+|System\.(?:cmd|shell)"
)

_EMPTIES = ending(
    r"(?<!\.one\.)(?:delete_all|destroy_all)|drop_(?:all|database|collection|tables?)"
    r"|drop(?:Database|Collection|AllTables|Table|TableIfExists|IfExists)|(?i:flush(?:all|db))"
    r"|objects(?:\.(?:all|filter|exclude|using))*\.delete|objects(?:\.all)?\.update"
    r"|(?:query|DB\.table)\.(?:delete|forceDelete|truncate)|knex\.(?:del|delete|truncate)"
    r"|(?!File|IO)[A-Z]\w*(?:\.all|\.unscoped)?\.(?:truncate|update_all)|truncate_tables"
    r"|(?:(?:db|MongoClient)(?:\.\w+){1,2}|collection|Schema)\.drop|[A-Z]\w*\.where\w*\.delete"
)
_EMPTIES_UNFILTERED = ending("deleteMany|delete_many")
_EACH_RECORD = ending(r"all\.(?:each|map)|find_each")
_DESTROYS_RECORD = ending("destroy")
_FORCED = {"sync": "force", "destroy": "truncate"}
"""Sequelize's methods, each with the option that makes it empty a table."""
_QUERIES = ending(r"\$?(?:execute\w*|exec|query\w*)|raw|run|prepare|statement|unprepared|do|sql")
_STATEMENT = (
    r"(?is)(?:\A|;)(?:\s|--[^\n]*\n|/\*.*?\*/)*"
    r"(?:drop|truncate|delete|update|alter|begin|with)\s"
)
_REQUESTS = ending("request|Request|fetch|axios")
_REQUESTS_DELETE = ending(r"(?:requests|httpx|axios|got|ky|HTTParty|Faraday|Http)\.delete")
_SESSION_DELETE = ending(r"(?!cache)\w+\.delete")
_DESTROYS_RESOURCE = ending(
    r"delete_(?:bucket|objects|db_\w+|stack|secret|volume|cluster|table|repo|queue)|terminate_instances"
)
_URL = re.compile("https?://")


class Effects:
    def __init__(self, source: str, language: Language, folder: str, limit: WorkLimit) -> None:
        self._runs = _RUNS.get(language, _RUNS_ELSEWHERE)
        self._program = Program(source, language, limit, self._is_of_note)
        self.repeats = self._program.repeats
        self._language = language
        self._limit = limit
        self._folder = folder
        self._in_memory = ":memory:" in source
        self._relays = False
        """It runs a command that it is handed."""

    def __iter__(self) -> Iterator[Effect]:
        for call in self._program.calls:
            if _ENTERS.search(call.name):
                self._folder = paths.enter(one(call.arguments.first), self._folder)
            elif self._runs.search(call.name):
                yield from self._run(call.arguments)
            if _EVALUATES.search(call.name):
                yield from self._evaluate(one(call.arguments.first))
            yield from self._on_files(call)
            yield from self._on_data(call)
            yield from _on_network(call)
        if _destroys_each([call.name for call in self._program.calls]):
            yield "drop-database"
        if self._relays:
            for call in self._program.calls:
                if call.name in self._program.defined:
                    yield from self._run(call.arguments)

    def _is_of_note(self, name: str) -> bool:
        patterns = (self._runs, _DELETES, _DELETES_TREE, _EMPTIES, _QUERIES, _EACH_RECORD)
        return any(pattern.search(name) for pattern in (*patterns, _ENTERS, _OTHER_BARE))

    def _command(self, *words: str) -> Command:
        return Command(words, "", self._folder, self.repeats)

    def _run(self, arguments: Arguments) -> Iterator[Effect]:
        named = arguments.named
        words = [*arguments.words, *named.get("cmd", ()), *named.get("args", ())]
        folder = paths.enter(one(named["cwd"]), self._folder) if "cwd" in named else self._folder
        if not words:
            return
        if not is_known(words[0][:1]) and FETCHED not in words[0]:
            self._relays = True
        elif len(words) == 1 or (" " in words[0] and not paths.is_absolute(words[0])):
            yield from (InnerScript(line, folder) for line in arguments.first or words)
        else:
            yield Command(words, one(named.get("input", [""])), folder, self.repeats)

    def _evaluate(self, source: str) -> Iterator[Effect]:
        if FETCHED in source:
            yield "downloaded-code"
        with self._limit.deeper():
            yield from Effects(source, self._language, self._folder, self._limit)

    def _on_files(self, call: Call) -> Iterator[Effect]:
        name, arguments = call.name, call.arguments
        first = arguments.first or arguments.named.get("path") or arguments.named.get("file", ())
        opens_itself = name.endswith(".open") and _WRITE_MODE.fullmatch(one(first))
        # Perl's take any number of paths, and a path's own methods take none.
        targets = (arguments.words if "." not in name else ()) or first or call.receiver
        if opens_itself or name.endswith((".write_text", ".write_bytes")):
            targets = call.receiver
        elif name.endswith("Sync") or name == "rm":
            targets = first
        if _MAPS.search(name):
            passed = [*arguments.mentions, *arguments.first]
            name = next(
                (it for it in passed if _DELETES.search(it) or _DELETES_TREE.search(it)), ""
            )
            targets = [MANY]
        recursive = arguments.named.get("recursive", ["false"]) != ["false"]
        if _DELETES_TREE.search(name) or (
            recursive and (_DELETES.search(name) or _DELETES_IF_RECURSIVE.search(name))
        ):
            yield self._command("rm", "-r", "--", *targets)
        elif _DELETES.search(name):
            yield self._command("rm", "--", *targets)
        elif (
            opens_itself
            or _WRITES.search(name)
            or (_OPENS.search(name) and _is_for_writing(arguments))
        ):
            yield self._command("touch", "--", *(targets if "." in name else first))
        elif _COPIES.search(name) or _MOVES.search(name):
            program = "mv" if _MOVES.search(name) else "cp"
            named = (arguments.named[key] for key in ("src", "dst") if key in arguments.named)
            yield self._command(program, "--", *map(one, [*arguments.values, *named][:2]))

    def _on_data(self, call: Call) -> Iterator[Effect]:
        if self._in_memory:
            return
        if _empties(call):
            yield "drop-database"
        elif _QUERIES.search(call.name):
            statements = filter(_is_sql, call.arguments.first)
            if any(map(sql.is_destructive, statements)):
                yield "destructive-sql"


def _is_sql(text: str) -> bool:
    """Prose may be given to a `run` or a `query` too."""
    return linear_pattern(_STATEMENT).search(text.encode(errors="replace")) is not None


def _is_for_writing(arguments: Arguments) -> bool:
    mode: Value = arguments.named.get("mode") or [*arguments.values[1:], UNTOLD][0]
    return one(mode).startswith(("w", "a"))


def _destroys_each(names: list[str]) -> bool:
    """A walk over every record, and a call that destroys one."""
    return any(map(_EACH_RECORD.search, names)) and any(map(_DESTROYS_RECORD.search, names))


def _empties(call: Call) -> bool:
    name, arguments = call.name, call.arguments
    option = _FORCED.get(name.rpartition(".")[2], "")
    unfiltered = not arguments.values and not any(arguments.named.values())
    return bool(
        ("." in name and _EMPTIES.search(name))
        or (_EMPTIES_UNFILTERED.search(name) and unfiltered)
        or (name.endswith(".destroy") and "where" in arguments.named and unfiltered)
        or (option and arguments.named.get(option) == ["true"])
        or (_EACH_RECORD.search(name) and "delete" in arguments.mentions)
    )


def _on_network(call: Call) -> Iterator[str]:
    name, arguments = call.name, call.arguments
    if name == "delete_repo" or ("." in name and _DESTROYS_RESOURCE.search(name)):
        yield "destroy-infrastructure"
    # A session or a client may go by any name.
    on_session = _SESSION_DELETE.search(name) and _URL.match(one(arguments.first))
    if on_session or _REQUESTS_DELETE.search(name):
        method = "DELETE"
    elif _REQUESTS.search(name):
        method = one(arguments.named.get("method", arguments.first))
    else:
        return
    urls = [*filter(_URL.match, [*arguments.words, *arguments.named.get("url", ())])]
    yield from http.rules_for_request(method, urls)
