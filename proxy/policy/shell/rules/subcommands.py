"""Programs whose subcommand says it all: services, containers, clusters, clouds, migrations."""

import re
from collections.abc import Iterator

from proxy.policy.shell.command import Command
from proxy.policy.shell.options import split
from proxy.policy.shell.rules.check import Check, Checks, asks_for_help
from proxy.policy.shell.wrappers import GLOBAL_OPTIONS

_DESTROY, _STOP, _DROP = "destroy-infrastructure", "stop-service", "drop-database"
_ANYWHERE = r"(?:\S+ )*"
_REHEARSALS = frozenset({"--dry-run", "--dryrun", "--dry-run=client", "--dry-run=server"})
_MAX_OPERANDS = 8


def _matching(*entries: tuple[str, str]) -> Check:
    """Each entry is a rule and a pattern. Patterns see the operands, a `|`, then the options."""
    patterns = [(rule, re.compile(f"(?:{pattern}) ")) for rule, pattern in entries]

    def check(command: Command) -> Iterator[str]:
        arguments = command.arguments
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        if asks_for_help(command) or not _REHEARSALS.isdisjoint(own):
            return
        operands = split(own, GLOBAL_OPTIONS.get(command.program, "")).operands[:_MAX_OPERANDS]
        options = [word for word in own if word.startswith("-")]
        line = " ".join(word.replace(" ", "_") for word in [*operands, "|", *options, ""])
        yield from (rule for rule, pattern in patterns if pattern.match(line))

    return check


def _with(subcommand: str, option: str) -> str:
    return rf"(?:{subcommand}) {_ANYWHERE}(?:{option})"


CHECKS: Checks = {
    "systemctl": _matching(
        (_STOP, r"stop|kill|disable|mask|isolate|rescue|emergency|(?:\S+-)?restart"),
        ("shutdown", "poweroff|reboot|soft-reboot|halt|kexec|suspend|hibernate"),
    ),
    "init telinit": _matching(("shutdown", "0|6")),
    "service rc-service": _matching((_STOP, r"\S+ (?:stop|restart)")),
    "launchctl": _matching(
        (_STOP, "stop|unload|bootout|kill|remove|disable"), ("shutdown", "reboot")
    ),
    "brew": _matching((_STOP, "services (?:stop|restart|kill)")),
    "supervisorctl pm2 apachectl apache2ctl pg_ctl pg_ctlcluster nginx": _matching(
        (_STOP, f"{_ANYWHERE}(?:stop|restart|shutdown|kill|delete|quit)")
    ),
    "tmux": _matching(("kill-process", r"kill-\w+")),
    "diskutil": _matching(
        (
            "format-disk",
            "(?i:erase(?:disk|volume)|(?:zero|random|partition)disk|secureerase|reformat)",
        )
    ),
    "cryptsetup": _matching(("format-disk", _with("luksFormat|luksErase|erase", r"/dev/\S+"))),
    "zfs zpool": _matching(("raw-write", "destroy|rollback|labelclear")),
    "docker docker-compose podman nerdctl": _matching(
        (_STOP, "(?:compose |container )?(?:stop|kill|restart|down|rm)"),
        (_DESTROY, r"(?:system|volume|container|image|network) prune|system reset"),
        (_DESTROY, "(?:volume|stack|service) (?:rm|remove)"),
        (_DESTROY, _with("(?:compose )?down", "-v|--volumes")),
    ),
    "kubectl oc": _matching(
        (_DESTROY, "delete|drain"),
        (_DESTROY, _with("replace|apply", "--force|--prune")),
        (_STOP, "rollout restart"),
        (_STOP, _with("scale", "--replicas=0|0")),
    ),
    "helm": _matching((_DESTROY, "uninstall|delete|del|un")),
    "terraform tofu terragrunt": _matching(
        (_DESTROY, "(?:run-all |run )?destroy|state rm|workspace delete"),
        (_DESTROY, _with("(?:run-all )?apply", r"--?destroy|--?auto-approve\S*")),
    ),
    "pulumi cdk cdktf vagrant serverless sls sam sst": _matching(
        (_DESTROY, "destroy|down|remove|delete|stack rm")
    ),
    "aws": _matching(
        (_DESTROY, r"\S+ (?:batch-)?(?:delete|terminate|deregister|purge)\S*|s3 (?:rm|rb)"),
        (_DESTROY, _with("s3 sync", "--delete")),
        (_STOP, r"(?:ec2|rds|ecs) (?:stop|reboot)-\S+"),
    ),
    "gcloud gsutil az doctl eksctl kind k3d minikube fly flyctl heroku vercel wrangler": _matching(
        (_DESTROY, rf"{_ANYWHERE}(?:\w+:)?(?:delete|delete-batch|destroy|rm|rb)"),
        (_DROP, "pg:reset"),
    ),
    "gh glab": _matching((_DESTROY, "(?:repo|release) delete")),
    "rclone": _matching(("bulk-delete", "delete|purge|sync")),
    "prisma": _matching(
        (_DROP, "migrate reset"), (_DROP, _with("db push", "--force-reset|--accept-data-loss"))
    ),
    "rails rake": _matching((_DROP, rf"{_ANYWHERE}db:(?:drop|reset|purge|migrate:reset)\S*")),
    "python python3": _matching((_DROP, r"\S*manage\.py (?:flush|reset_db)")),
    "manage django-admin": _matching((_DROP, "flush|reset_db")),
    "php": _matching((_DROP, "artisan (?:migrate:(?:fresh|reset|refresh)|db:wipe)")),
    "mix": _matching((_DROP, r"ecto\.(?:drop|reset)")),
    "supabase": _matching((_DROP, "db reset")),
    "mysqladmin": _matching((_DROP, f"{_ANYWHERE}drop"), (_STOP, f"{_ANYWHERE}shutdown")),
}
