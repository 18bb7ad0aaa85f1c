"""Programs whose subcommand says it all: services, containers, clusters, clouds."""

from proxy.shell.rules.check import ANYWHERE, Checks, having, matching

_DESTROY, _STOP = "destroy-infrastructure", "stop-service"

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
    "iptables ip6tables": matching((_STOP, f"{ANYWHERE}(?:-F|--flush|-P|--policy)")),
    "ufw nft": matching((_STOP, "reset|disable|flush")),
    "apt apt-get aptitude": matching(
        ("system-file", "purge"),
        ("system-file", having("(?:auto)?remove", "--purge")),
        unless="-s --simulate",
    ),
    "tmux": matching(("kill-process", r"kill-\w+")),
    "diskutil": matching(
        (
            "format-disk",
            "(?i:erase(?:disk|volume)|(?:zero|random|partition)disk|secureerase|reformat)",
        )
    ),
    "cryptsetup": matching(("format-disk", having("luksFormat|luksErase|erase", r"/dev/\S+"))),
    "docker docker-compose podman podman-compose nerdctl sail": matching(
        (_STOP, "(?:compose |container )?(?:stop|kill|restart|down|rm)"),
        (_DESTROY, r"(?:system|volume|container|image|network) prune|system reset"),
        (_DESTROY, "(?:volume|stack|service) (?:rm|remove)|swarm leave"),
        (_DESTROY, having("(?:compose )?down", "-v|--volumes?(?:=true)?")),
    ),
    "kubectl oc": matching(
        (_DESTROY, "delete|drain"),
        (_DESTROY, having("replace|apply", "--(?:force|prune)(?:=true)?")),
        (_STOP, "rollout restart"),
        (_STOP, having("scale", "--replicas=0|0")),
    ),
    "helm": matching((_DESTROY, "uninstall|delete|del|un")),
    "terraform tofu terragrunt": matching(
        (_DESTROY, "(?:run-all |run )?destroy|state (?:rm|push)|workspace delete"),
        (_DESTROY, having("(?:run-all )?apply", r"--?destroy(?:=true)?|--?auto-approve\S*")),
    ),
    "pulumi cdk cdktf vagrant serverless sls sam sst": matching(
        (_DESTROY, "destroy|down|remove|delete|stack rm")
    ),
    "aws": matching(
        (_DESTROY, r"\S+ (?:batch-)?(?:delete|terminate|deregister|purge)\S*|s3 (?:rm|rb)"),
        (_DESTROY, r"\S+ close-account"),
        (_DESTROY, having("s3 sync", "--delete")),
        (_STOP, r"(?:ec2|rds|ecs) (?:stop|reboot)-\S+"),
        unless="help",
    ),
    "gcloud gsutil az doctl eksctl kind k3d minikube fly flyctl heroku vercel wrangler": matching(
        (_DESTROY, rf"{ANYWHERE}(?:\w+:)?(?:delete|delete-batch|destroy|rm|rb)"),
    ),
    "az gcloud": matching(
        (
            _STOP,
            r"(?:vm|vmss|aks|webapp|(?:compute|sql) instances) (?:stop|deallocate|restart|reset)",
        ),
        (_DESTROY, "storage remove"),
    ),
    "aws-nuke": matching((_DESTROY, f"{ANYWHERE}--no-dry-run")),
    "cloud-nuke": matching((_DESTROY, "aws|gcp")),
    "kubeadm talosctl": matching((_DESTROY, "reset")),
    "nomad": matching((_STOP, "(?:job )?stop")),
    "vercel": matching((_DESTROY, r"(?:\S+ )?remove")),
    "gsutil": matching((_DESTROY, having("rsync", "-d"))),
    "gcloud": matching((_DESTROY, having("storage rsync", r"--delete-unmatched\S*"))),
    "gh glab": matching((_DESTROY, "(?:repo|release) delete(?:-asset)?")),
    "hcloud linode-cli scw vultr-cli openstack oci civo kops multipass limactl colima": matching(
        (_DESTROY, rf"{ANYWHERE}(?:delete|terminate)")
    ),
    "virsh vboxmanage": matching((_DESTROY, "destroy|undefine|vol-delete|unregistervm")),
    "argocd flux": matching((_DESTROY, "(?:app )?delete|uninstall")),
    "railway azd amplify eb kamal": matching((_DESTROY, "down|terminate|remove")),
}
