"""Programs that manage stored data: migrations, backups, hosted databases and secrets."""

from proxy.shell.rules.check import ANYWHERE, Checks, always, having, matching

_DROP, _BACKUP, _REMOTE = "drop-database", "delete-backup", "remote-delete"
_REMOVE = "(?:delete|destroy|remove|rm|purge|drop)"

_MIGRATIONS: Checks = {
    "prisma": matching(
        (_DROP, "migrate reset"),
        (_DROP, having("db push", "--force-reset|--accept-data-loss")),
        # It empties whatever database it is given as its shadow.
        (_DROP, having("migrate diff", r"--shadow-database-url\S*")),
    ),
    "rails rake": matching(
        (_DROP, rf"{ANYWHERE}db:(?:drop|reset|purge|migrate:reset|truncate_all|seed:replant)\S*"),
        (_DROP, rf"{ANYWHERE}db:(?:schema|structure):load"),
        (_DROP, having("db:migrate", "VERSION=0")),
        unless="RAILS_ENV=test",
    ),
    "python python3": matching((_DROP, r"\S*manage\.py (?:flush|reset_db|migrate \S+ zero)")),
    "manage django-admin": matching((_DROP, r"flush|reset_db|migrate \S+ zero")),
    "php artisan console symfony": matching(
        (_DROP, r"(?:\S*artisan )?(?:migrate:(?:fresh|reset|refresh)|db:wipe)"),
        (_DROP, r"(?:\S*console )?(?:doctrine:(?:database|schema):drop|d:[ds]:d)"),
        (_DROP, r"(?:\S*console )?doctrine:fixtures:load"),
        unless="--append --pretend --dump-sql",
    ),
    "npm pnpm yarn bun make just": matching(
        (_DROP, r"(?:run )?db[:-](?:drop|reset|wipe|nuke)"), unless="-n"
    ),
    "sequelize": matching((_DROP, "db:drop|db:migrate:undo:all")),
    "typeorm mikro-orm": matching((_DROP, "(?:schema|migration):(?:drop|fresh)")),
    "knex": matching((_DROP, having("migrate:rollback", "--all"))),
    "drizzle-kit": matching((_DROP, having(r"push(?::\w+)?", "--force")), (_DROP, "drop")),
    "alembic flask": matching((_DROP, "(?:db )?downgrade base"), unless="--sql"),
    "flyway": matching((_DROP, f"{ANYWHERE}clean")),
    "liquibase": matching((_DROP, "drop-all|dropAll")),
    "mvn mvnw gradle gradlew": matching(
        (_DROP, f"{ANYWHERE}(?:flyway:clean|flywayClean|liquibase:dropAll)")
    ),
    "dbmate migrate": matching((_DROP, "drop"), (_DROP, having("down", "--?all"))),
    "goose": matching((_DROP, f"{ANYWHERE}(?:reset|down-to 0)")),
    "diesel sqlx cargo": matching((_DROP, "(?:sqlx )?(?:database|db) (?:drop|reset)")),
    "sea-orm-cli": matching((_DROP, "migrate (?:fresh|refresh|reset)")),
    "atlas": matching((_DROP, "schema clean")),
    "dotnet": matching((_DROP, "ef database (?:drop|update 0)")),
    "mix": matching((_DROP, r"ecto\.(?:drop|reset)"), (_DROP, having(r"ecto\.rollback", "--all"))),
    "wp": matching((_DROP, "db (?:drop|reset|clean)|site empty")),
    "drush": matching((_DROP, "sql[:-]drop")),
    "mysqladmin": matching((_DROP, f"{ANYWHERE}drop"), ("stop-service", f"{ANYWHERE}shutdown")),
}
_BACKUPS: Checks = {
    "restic rustic": matching((_BACKUP, "forget|prune"), unless="-n"),
    "borg borgmatic": matching((_BACKUP, "delete|prune|compact|r(?:epo-)?delete"), unless="-n"),
    "kopia velero": matching((_BACKUP, "(?:snapshot|backup) (?:delete|expire)")),
    "duplicity duplicacy": matching((_BACKUP, r"remove-\S+|prune")),
    "tmutil": matching((_BACKUP, r"delete\w*|thinlocalsnapshots")),
    "pgbackrest barman wal-g": matching((_BACKUP, "expire|stanza-delete|delete")),
    "snapper": matching((_BACKUP, "delete|remove|rm")),
    "timeshift": matching((_BACKUP, f"{ANYWHERE}--delete(?:-all)?")),
    "tarsnap": matching((_BACKUP, f"{ANYWHERE}(?:-d|--nuke)")),
    "virsh": matching((_BACKUP, "snapshot-delete")),
    "vssadmin wbadmin": matching((_BACKUP, "(?i:delete)")),
    "zfs zpool": matching(("raw-write", "destroy|rollback|labelclear"), unless="-n -nv -vn -nrv"),
    "btrfs": matching(("raw-write", r"sub\w* del\w*")),
    "rclone": matching(("bulk-delete", "delete|deletefile|purge|sync|bisync|cleanup"), unless="-n"),
}
_HOSTED: Checks = {
    "supabase": matching((_DROP, "db reset"), (_DROP, having("stop", "--no-backup"))),
    "firebase": matching(
        (_DROP, "firestore:(?:databases:|bulk)?delete|database:remove"),
        (_REMOTE, "functions:(?:delete|secrets:destroy)|hosting:(?:disable|sites:delete)"),
    ),
    "turso pscale neon neonctl upstash": matching((_DROP, rf"\S+ (?:{_REMOVE}|reset)")),
    "heroku": matching((_DROP, "pg:(?:reset|backups:restore)"), (_REMOTE, "config:unset")),
    "gcloud": matching((_DROP, "sql backups restore")),
    "dvc": matching((_REMOTE, "gc|destroy"), unless="--dry"),
    "convex": matching((_DROP, having("import", r"--replace\S*"))),
    "bq": matching((_DROP, "rm|truncate")),
    "cbt": matching((_DROP, r"delete\w+")),
    "influx": matching((_DROP, "(?:bucket )?delete")),
    "kafka-topics": matching((_REMOTE, f"{ANYWHERE}--delete")),
    "kafka-delete-records": always(_REMOTE),
    "rabbitmqctl": matching((_REMOTE, "(?:force_)?reset|purge_queue|delete_(?:queue|vhost)")),
    "supabase atlas railway rpk nats stripe hf huggingface-cli": matching(
        (_REMOTE, rf"(?:[\w-]+ )?(?:{_REMOVE}|unset)"), unless="run"
    ),
    "s3cmd s5cmd mc mcli b2 azcopy": matching(
        (_REMOTE, rf"{_REMOVE}|del|rb|(?:bucket |file )delete|delete-\S+")
    ),
}
_SECRETS: Checks = {
    "vault bao": matching(
        (_REMOTE, "(?:kv (?:metadata )?|policy )?(?:delete|destroy)|(?:secrets|auth) disable"),
        (_REMOTE, having("lease revoke", "--?prefix")),
    ),
    "consul etcdctl": matching((_REMOTE, "(?:kv )?del(?:ete)?")),
    "op bw bws doppler infisical": matching((_REMOTE, rf"(?:\w+ )?{_REMOVE}"), unless="run"),
    "pass gopass": matching((_REMOTE, _REMOVE)),
    "fly flyctl": matching((_REMOTE, "secrets unset")),
    "netlify ntl": matching((_REMOTE, "env:(?:unset|delete|remove)|sites:delete")),
    "az": matching((_REMOTE, r"keyvault (?:\S+ )?purge")),
    "aws": matching((_REMOTE, "kms schedule-key-deletion")),
    "gh glab": matching(
        (_REMOTE, "(?:secret|variable|issue|gist|ssh-key|gpg-key|project) (?:delete|remove)")
    ),
    "security": matching(("credential-file", r"delete-\S+")),
    "gpg": matching(("credential-file", rf"{ANYWHERE}--delete-secret\S*")),
}

TABLES = (_MIGRATIONS, _BACKUPS, _HOSTED, _SECRETS)
