"""The examples in the docs, so that tests can run them as they stand."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.process import environment

DOCS = Path(__file__).parents[2] / "docs"


def example(page, holding):
    """The one code block of a page that holds some text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.S | re.M)
    (block,) = [each for each in blocks if holding in each]
    return block


def settings(page, holding, **replacements):
    text = example(page, holding)
    for old, new in replacements.items():
        text = text.replace(old, new)
    return YAML(typ="safe", pure=True).load(text)


@asynccontextmanager
async def serving_script(source, folder, env):
    """Runs an example server, and yields its output once it has said that it is up."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-u", "-c", source),
        env=environment(folder, env),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await child.stdout.readuntil(b"quit)\n")
        yield child.stdout
    finally:
        child.kill()
        await child.wait()
