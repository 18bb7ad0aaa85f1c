"""Putting work before the world: packages, images, releases, deployments and merges."""

import re
from collections.abc import Iterable

from proxy.shell.command import Command
from proxy.shell.rules.check import ANYWHERE, Check, Checks, always, having, matching
from proxy.shell.rules.http import LOOPBACK

_PUBLISH = "publish"
_PRODUCTION = re.compile(r"(?<![a-z])(?<!non-)(?<!pre-)(?:prod|production|prd)(?![a-z])", re.I)
_ELSEWHERE = re.compile(r"(?<![a-z])(?:staging|dev|development|preview|test|qa|sandbox)\Z", re.I)
_LOCAL_REGISTRY = re.compile(rf"(?:--[\w-]+=)?(?:\w+://)?(?:{LOOPBACK})(?::\d+)?(?:/|\Z)")


def _names(command: Command, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, command.arguments))


def _publishes(*patterns: str, unless: str = "") -> Check:
    """To anywhere but a registry on this machine."""
    check = matching(*((_PUBLISH, pattern) for pattern in patterns), unless=unless)
    return lambda it: () if any(map(_LOCAL_REGISTRY.match, it.arguments)) else check(it)


def _deploys(*patterns: str, unless: str = "") -> Check:
    """It goes live, unless another stage is named."""
    check = _publishes(*patterns, unless=unless)

    def deploys(command: Command) -> Iterable[str]:
        elsewhere = _names(command, _ELSEWHERE) and not _names(command, _PRODUCTION)
        return () if elsewhere else check(command)

    return deploys


def _may_deploy(*patterns: str, unless: str = "") -> Check:
    """Everyday work, unless production is named."""
    check = _publishes(*patterns, unless=unless)
    return lambda command: check(command) if _names(command, _PRODUCTION) else ()


_PACKAGES: Checks = {
    "npm pnpm yarn bun": _publishes(
        r"(?:run )?(?:publish|unpublish|deprecate)|dist-tags? (?:add|rm)|owner (?:rm|remove)"
    ),
    "lerna changeset jsr deno poetry uv hatch flit pdm rye maturin vsce ovsx wasm-pack": _publishes(
        "publish|unpublish|upload"
    ),
    "semantic-release release-it np": always(
        _PUBLISH, unless="--dry-run -d --noop --preview --print"
    ),
    "nx": _publishes("release publish"),
    "cargo": _publishes(
        r"(?:\+\S+ )?(?:(?:workspaces )?publish|yank)",
        having("release", "--execute|-x"),
        unless="-n",
    ),
    "twine anaconda conan cabal stack luarocks": _publishes("upload"),
    "python python3": _publishes(rf"\S*setup\.py {ANYWHERE}upload"),
    "gem": _publishes("push|yank"),
    "rake": _publishes("release"),
    "nuget choco dotnet": _publishes("(?:nuget )?(?:push|delete)"),
    "mvn mvnw": _publishes(rf"{ANYWHERE}(?:deploy(?::deploy\S*)?|release:perform)"),
    "gradle gradlew sbt": _publishes(
        rf"{ANYWHERE}(?:\S*:)?publish(?:Plugins|Signed|ToSonatype|\w*ToMavenCentral|\w+Repository)?"
    ),
    "mix": _publishes(r"hex\.(?:publish|retire)"),
    "dart flutter": _publishes("pub publish", unless="-n"),
    "pod": _publishes("(?:trunk|repo) push|trunk delete"),
    "goreleaser": _publishes("release|publish", unless="--snapshot --skip=publish"),
    "publish-module publish-script publish-psresource": always(_PUBLISH),
    "docker docker-compose podman nerdctl buildah helm oras crane": _publishes(
        "(?:image |manifest |compose )?push", having("(?:buildx )?(?:build|bake)", "--push")
    ),
    "gh glab": _publishes(
        "release (?:create|upload)", having("release edit", "--draft=false"), unless="--draft -d"
    ),
    "gh": _publishes(
        having("repo edit(?: \\S+)? public", "--visibility"),
        having("repo edit", "--visibility=public"),
    ),
    "hf huggingface-cli": _publishes("upload"),
}
_DEPLOYMENTS: Checks = {
    "vercel vc netlify ntl": _publishes(
        rf"(?:deploy |\S*[./]\S* )?\| {ANYWHERE}(?:--prod\S*|--target=production)",
        having("(?:deploy )?production", "--target"),
        "promote|rollback",
    ),
    "fly flyctl firebase kamal eb cdk sam copilot azd dep mina": _deploys("deploy|redeploy"),
    "wrangler": _deploys("(?:pages |versions )?(?:deploy|publish)|rollback"),
    "gcloud": _deploys("(?:beta |alpha )?(?:app|run|functions) deploy"),
    "az": _deploys("(?:webapp|functionapp|containerapp) (?:up|deploy)"),
    "railway": _deploys("up|redeploy"),
    "heroku": _deploys("container:release|pipelines:promote|(?:releases:)?rollback"),
    "supabase": _deploys("functions deploy"),
    "convex amplify": _deploys("deploy|publish"),
    "eas": _deploys("submit|update"),
    "fastlane": _deploys("(?:ios |android )?(?:deliver|supply|release|deploy)"),
    "gh-pages": always(_PUBLISH, unless="-n --no-push"),
    "mkdocs": _deploys("gh-deploy"),
    "git": _deploys("push (?:heroku|dokku)", unless="-n"),
    "serverless sls sst pulumi nomad skaffold": _may_deploy("deploy|up|(?:job )?run"),
    "kubectl oc": _may_deploy("apply|set image|rollout undo"),
    "helm helmfile argocd": _may_deploy("install|upgrade|rollback|apply|(?:app )?sync"),
    "aws": _may_deploy(r"\S+ (?:deploy|update-service|update-function-code|create-deployment)"),
    "gh": _may_deploy(r"workflow run \S*(?:deploy|release)\S*"),
    "ansible-playbook": _may_deploy(r"\S+", unless="--check -C --syntax-check --list-tasks"),
    "deploy": _may_deploy(r"\S+"),
    "cap make just task npm pnpm yarn bun": _may_deploy(r"(?:\S+ )?(?:deploy|release)\S*"),
}
_MERGES: Checks = {
    "gh glab tea": matching(("merge", "(?:pr|mr|pulls) (?:merge|accept)"), unless="--disable-auto"),
    "az": matching(("merge", having("repos pr update", "completed|--auto-complete"))),
}

TABLES = (_PACKAGES, _DEPLOYMENTS, _MERGES)
