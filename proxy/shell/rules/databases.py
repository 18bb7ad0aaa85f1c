"""SQL that destroys data, and other ways to empty a database."""

import re
from collections.abc import Iterator

from proxy.shell import sql
from proxy.shell.command import FETCHED, Command
from proxy.shell.options import split
from proxy.shell.rules.check import Check, Checks, always

_ATTACHED_OPTION = re.compile(r"\A(?:--[\w-]+=|-[a-zA-Z]*?[ceQq])")
_FILE_OPTIONS = {
    **dict.fromkeys(("psql", "cockroach", "cqlsh", "snowsql", "usql"), "-f --file"),
    **dict.fromkeys(("sqlite3", "duckdb"), "-init"),
    "sqlcmd": "-i",
}
_MONGO = re.compile(
    r"\.(?:drop|dropDatabase)\s*\(|\.(?:deleteMany|remove)\s*\(\s*(?:\{\s*\}\s*)?\)"
)
_REDIS = re.compile(r"^[ \t]*flush(?:all|db)\b", re.IGNORECASE | re.MULTILINE)


def _client(*syntaxes: sql.Syntax, subcommands: str = "") -> Check:
    """A program that does much else takes SQL only under one of its `subcommands`."""

    def check(command: Command) -> Iterator[str]:
        if subcommands and set(subcommands.split()).isdisjoint(command.arguments):
            return
        texts = [_ATTACHED_OPTION.sub("", word) for word in command.arguments]
        statements = [text for text in texts if len(text.split(None, 1)) > 1]
        if any(sql.is_destructive(text, syntaxes) for text in [*statements, command.stdin]):
            yield "destructive-sql"
        if FETCHED in command.stdin:
            yield "downloaded-code"

    return check


def script_files(command: Command) -> list[str]:
    """The files of SQL that a client is told to run."""
    names = _FILE_OPTIONS.get(command.program)
    return split(command.arguments, names).values(names) if names else []


def _mongo(command: Command) -> Iterator[str]:
    if any(map(_MONGO.search, [*command.arguments, command.stdin])):
        yield "drop-database"


def _redis(command: Command) -> Iterator[str]:
    words = {word.lower() for word in command.arguments}
    if any(map(_REDIS.search, [*words, command.stdin])) or (command.repeated and "del" in words):
        yield "drop-database"
    if "shutdown" in words:
        yield "stop-service"


def _forced_push(command: Command) -> Iterator[str]:
    """A package script that passes the option on to Drizzle or Prisma."""
    words = set(command.arguments)
    if "db:push" in words and words & {"--force", "--force-reset", "--accept-data-loss"}:
        yield "drop-database"


def _restore(command: Command) -> Iterator[str]:
    if {"--clean", "--drop"} & set(command.arguments):
        yield "drop-database"


CHECKS: Checks = {
    "psql pgcli cockroach vsql ysqlsh": _client(sql.POSTGRES),
    "mysql mysqlsh mycli mariadb": _client(sql.MYSQL),
    "sqlite sqlite3 sqlite-utils litecli": _client(sql.SQLITE),
    "duckdb": _client(sql.DUCKDB),
    "sqlcmd mssql-cli osql tsql invoke-sqlcmd": _client(sql.TSQL),
    "sqlplus sqlcl": _client(sql.ORACLE),
    "bq": _client(sql.BIGQUERY),
    "clickhouse clickhouse-client": _client(sql.CLICKHOUSE),
    "snowsql": _client(sql.SNOWFLAKE),
    "cqlsh": _client(sql.CQL),
    "beeline hive impala-shell spark-sql": _client(sql.HIVE),
    "trino presto": _client(sql.STANDARD),
    "usql isql": _client(*sql.ANY),
    "snow": _client(sql.SNOWFLAKE, subcommands="sql"),
    "dolt wp": _client(sql.MYSQL, subcommands="sql query"),
    "turso wrangler": _client(sql.SQLITE, subcommands="shell d1"),
    "heroku supabase": _client(sql.POSTGRES, subcommands="pg:psql query"),
    "prisma rails": _client(*sql.ANY, subcommands="db dbconsole"),
    "django-admin manage python python3": _client(*sql.ANY, subcommands="dbshell"),
    "mongo mongosh": _mongo,
    "redis-cli valkey-cli": _redis,
    "pg_restore mongorestore": _restore,
    "npm pnpm yarn bun": _forced_push,
    "dropdb pg_dropcluster": always("drop-database"),
}
