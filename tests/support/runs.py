"""Watching the processes of `backstay run` from outside."""

import asyncio

import psutil


def left_behind(home):
    """The commands of the processes that have this HOME, which is a test's own."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [
        it.info["cmdline"] for it in found if (it.info["environ"] or {}).get("HOME") == str(home)
    ]


async def until(condition, seconds=30):
    """For files and processes, which send no event."""
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
