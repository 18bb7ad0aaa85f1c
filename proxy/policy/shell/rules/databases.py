"""SQL that destroys data, and other ways to empty a database."""

import re
from collections.abc import Iterator

from proxy.policy.shell.command import FETCHED, Command
from proxy.policy.shell.rules.check import Checks, always

_REST = r"--[^\n]*+|/\*(?!!).*?(?:\*/|\Z)|\"[^\"]*+\"?|`[^`]*+`?|\w++|[;()=]"
# Whether a backslash escapes a quote depends on the server, so text is read both ways.
_STANDARD_TOKEN = re.compile(rf"'[^']*+'?|{_REST}", re.DOTALL)
_MYSQL_TOKEN = re.compile(rf"'(?:[^'\\]|\\.)*+'?|#[^\n]*+|{_REST}", re.DOTALL)
_MENTION = re.compile("drop|truncate|delete|update", re.IGNORECASE)
# What follows DROP, TRUNCATE or UPDATE where it names a constraint, an event or a function.
_NO_DATA = frozenset({";", "(", "default", "not", "constraint", "on", "or"})
_NO_TABLE = frozenset({"cascade", "restrict", "no", "set", "of", "on", "or", "current_timestamp"})
_EVERY_ROW = (["1", "=", "1"], ["true"], ["1"])
_ATTACHED_OPTION = re.compile(r"\A(?:--[\w-]+=|-[a-zA-Z]*?[ceQq])")
_MONGO = re.compile(
    r"\.(?:drop|dropDatabase)\s*\(|\.(?:deleteMany|remove)\s*\(\s*(?:\{\s*\}\s*)?\)"
)
_REDIS = re.compile(r"^[ \t]*flush(?:all|db)\b", re.IGNORECASE | re.MULTILINE)


def is_destructive_sql(text: str) -> bool:
    """DROP, TRUNCATE, or a DELETE or UPDATE with no WHERE, outside strings and comments."""
    if not _MENTION.search(text):
        return False
    readings = (_STANDARD_TOKEN, _MYSQL_TOKEN) if "\\" in text else (_STANDARD_TOKEN,)
    return any(_destroys(tokens.findall(text.lower())) for tokens in readings)


def _destroys(tokens: list[str]) -> bool:
    words = [";", *(token for token in tokens if not token.startswith(("--", "/*", "#"))), ";"]
    unlimited = [False]  # For each open parenthesis: a change there still lacks its WHERE.
    privileges = False
    for index, word in enumerate(words[1:], 1):
        before, after = words[index - 1], words[index + 1 : index + 7]
        if word == ";":
            if any(unlimited):
                return True
            unlimited, privileges = [False], False
        elif word in ("grant", "revoke") and before == ";":
            privileges = True
        elif privileges:
            continue
        elif word in ("drop", "truncate") and after[0] not in _NO_DATA:
            return True
        elif _changes_rows(before, word, after):
            unlimited[-1] = True
        elif word == "where":
            unlimited[-1] &= any(after[: len(test) + 1] == [*test, ";"] for test in _EVERY_ROW)
        elif word == "(":
            unlimited.append(False)
        elif word == ")" and len(unlimited) > 1 and unlimited.pop():
            return True
    return False


def _changes_rows(before: str, word: str, after: list[str]) -> bool:
    if word == "delete":
        return before == ";" or after[0] == "from"
    return word == "update" and after[0] not in _NO_TABLE and (before == ";" or "set" in after)


def _sql(command: Command) -> Iterator[str]:
    texts = [_ATTACHED_OPTION.sub("", word) for word in command.arguments]
    statements = [text for text in texts if len(text.split(None, 1)) > 1]
    if any(map(is_destructive_sql, [*statements, command.stdin])):
        yield "destructive-sql"
    if FETCHED in command.stdin:
        yield "downloaded-code"


def _mongo(command: Command) -> Iterator[str]:
    if any(map(_MONGO.search, [*command.arguments, command.stdin])):
        yield "drop-database"


def _redis(command: Command) -> Iterator[str]:
    words = {word.lower() for word in command.arguments}
    if any(map(_REDIS.search, [*words, command.stdin])) or (command.repeated and "del" in words):
        yield "drop-database"
    if "shutdown" in words:
        yield "stop-service"


def _restore(command: Command) -> Iterator[str]:
    if {"--clean", "--drop"} & set(command.arguments):
        yield "drop-database"


CHECKS: Checks = {
    "psql pgcli mysql mycli mariadb sqlite sqlite3 litecli duckdb sqlcmd sqlplus usql cqlsh"
    " clickhouse clickhouse-client cockroach snowsql bq trino": _sql,
    "mongo mongosh": _mongo,
    "redis-cli valkey-cli": _redis,
    "pg_restore mongorestore": _restore,
    "dropdb pg_dropcluster": always("drop-database"),
}
