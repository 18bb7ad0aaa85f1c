"""What a cloud's provider leaves unsaid, from the places where that cloud's own tools look."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from proxy.config.errors import Invalid, Problem

_REGION_IN_HOST = re.compile(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]+)\.")


def aws_region(base_url: str, profile: str | None) -> str:
    in_host = _REGION_IN_HOST.search(base_url)
    region = in_host[1] if in_host else _first_set("AWS_REGION", "AWS_DEFAULT_REGION")
    if not region:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        try:
            region = Session(profile=profile).get_config_variable("region")
        except BotoCoreError as error:
            raise Invalid(Problem(("profile",), str(error))) from None
    return _required("region", region, "AWS_REGION")


def google_region() -> str:
    return _required("region", _first_set("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global")


def google_project(credentials_file: Path | None) -> str:
    project = _first_set("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if not project and (file := credentials_file or _first_set("GOOGLE_APPLICATION_CREDENTIALS")):
        with suppress(OSError, ValueError, AttributeError):
            stated = json.loads(Path(file).read_bytes())
            project = stated.get("project_id") or stated.get("quota_project_id")
    return _required("project", project, "GOOGLE_CLOUD_PROJECT")


def identifier(text: str) -> str:
    """A region or a project, which becomes part of a URL."""
    if not re.fullmatch(
        r"[a-z0-9][a-z0-9-]*+(?:\.[a-z.]+:[a-z0-9-]+)?", name := text.strip().lower()
    ):
        raise ValueError("write its id, in letters, digits and dashes, as in us-east-1")
    return name


def origin(cloud: str, region: str) -> str:
    if cloud == "aws":
        return _first_set("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") or (
            f"https://bedrock-runtime.{region}.amazonaws.com"
        )
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


def _first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def _required(key: str, value: object, variable: str = "") -> str:
    if not value:
        raise Invalid(Problem((key,), f"is missing; add it, or set the variable {variable}"))
    try:
        return identifier(str(value))
    except ValueError as error:
        raise Invalid(Problem((key,), f"as the environment has it, is wrong; {error}")) from None
