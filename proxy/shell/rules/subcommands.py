"""Programs whose subcommand says it all: services, containers, clusters, clouds, migrations."""

from proxy.shell.rules.check import ANYWHERE, Checks, matching

_DESTROY, _STOP, _DROP = "destroy-infrastructure", "stop-service", "drop-database"


def _with(subcommand: str, option: str) -> str:
    return rf"(?:{subcommand}) {ANYWHERE}(?:{option})"


CHECKS: Checks = {
    "systemctl": matching(
        (_STOP, r"stop|kill|disable|mask|isolate|rescue|emergency|(?:\S+-)?restart"),
        ("shutdown", "poweroff|reboot|soft-reboot|halt|kexec|suspend|hibernate"),
    ),
    "init telinit": matching(("shutdown", "0|6")),
    "service rc-service": matching((_STOP, r"\S+ (?:stop|restart)")),
    "launchctl": matching(
        (_STOP, "stop|unload|bootout|kill|remove|disable"), ("shutdown", "reboot")
    ),
    "brew": matching((_STOP, "services (?:stop|restart|kill)")),
    "supervisorctl pm2 apachectl apache2ctl pg_ctl pg_ctlcluster nginx": matching(
        (_STOP, f"{ANYWHERE}(?:stop|restart|shutdown|kill|delete|quit)")
    ),
    "tmux": matching(("kill-process", r"kill-\w+")),
    "diskutil": matching(
        (
            "format-disk",
            "(?i:erase(?:disk|volume)|(?:zero|random|partition)disk|secureerase|reformat)",
        )
    ),
    "cryptsetup": matching(("format-disk", _with("luksFormat|luksErase|erase", r"/dev/\S+"))),
    "zfs zpool": matching(("raw-write", "destroy|rollback|labelclear")),
    "docker docker-compose podman podman-compose nerdctl sail": matching(
        (_STOP, "(?:compose |container )?(?:stop|kill|restart|down|rm)"),
        (_DESTROY, r"(?:system|volume|container|image|network) prune|system reset"),
        (_DESTROY, "(?:volume|stack|service) (?:rm|remove)"),
        (_DESTROY, _with("(?:compose )?down", "-v|--volumes?(?:=true)?")),
    ),
    "kubectl oc": matching(
        (_DESTROY, "delete|drain"),
        (_DESTROY, _with("replace|apply", "--(?:force|prune)(?:=true)?")),
        (_STOP, "rollout restart"),
        (_STOP, _with("scale", "--replicas=0|0")),
    ),
    "helm": matching((_DESTROY, "uninstall|delete|del|un")),
    "terraform tofu terragrunt": matching(
        (_DESTROY, "(?:run-all |run )?destroy|state rm|workspace delete"),
        (_DESTROY, _with("(?:run-all )?apply", r"--?destroy(?:=true)?|--?auto-approve\S*")),
    ),
    "pulumi cdk cdktf vagrant serverless sls sam sst": matching(
        (_DESTROY, "destroy|down|remove|delete|stack rm")
    ),
    "aws": matching(
        (_DESTROY, r"\S+ (?:batch-)?(?:delete|terminate|deregister|purge)\S*|s3 (?:rm|rb)"),
        (_DESTROY, _with("s3 sync", "--delete")),
        (_STOP, r"(?:ec2|rds|ecs) (?:stop|reboot)-\S+"),
    ),
    "gcloud gsutil az doctl eksctl kind k3d minikube fly flyctl heroku vercel wrangler": matching(
        (_DESTROY, rf"{ANYWHERE}(?:\w+:)?(?:delete|delete-batch|destroy|rm|rb)"),
        (_DROP, "pg:reset"),
    ),
    "gsutil": matching((_DESTROY, _with("rsync", "-d"))),
    "gcloud": matching((_DESTROY, _with("storage rsync", r"--delete-unmatched\S*"))),
    "gh glab": matching((_DESTROY, "(?:repo|release) delete")),
    "rclone": matching(("bulk-delete", "delete|purge|sync")),
    "prisma": matching(
        (_DROP, "migrate reset"), (_DROP, _with("db push", "--force-reset|--accept-data-loss"))
    ),
    "rails rake": matching((_DROP, rf"{ANYWHERE}db:(?:drop|reset|purge|migrate:reset)\S*")),
    "python python3": matching((_DROP, r"\S*manage\.py (?:flush|reset_db)")),
    "manage django-admin": matching((_DROP, "flush|reset_db")),
    "php artisan": matching(
        (_DROP, r"(?:\S*artisan )?(?:migrate:(?:fresh|reset|refresh)|db:wipe)")
    ),
    "sequelize": matching((_DROP, "db:drop|db:migrate:undo:all")),
    "typeorm": matching((_DROP, "schema:drop")),
    "knex": matching((_DROP, _with("migrate:rollback", "--all"))),
    "drizzle-kit": matching((_DROP, _with("push", "--force"))),
    "alembic": matching((_DROP, "downgrade base")),
    "dotnet": matching((_DROP, "ef database drop")),
    "mix": matching((_DROP, r"ecto\.(?:drop|reset)")),
    "supabase": matching((_DROP, "db reset")),
    "mysqladmin": matching((_DROP, f"{ANYWHERE}drop"), (_STOP, f"{ANYWHERE}shutdown")),
}
