"""What an open console costs a proxy that holds 100,000 sessions. It needs Chromium."""

import asyncio
import shutil
import statistics
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.async_api import Page, async_playwright

from bench import payloads
from bench.gateways import ADMIN_TOKEN, OPERATED
from bench.rig import CONCURRENCY, Rig, set_up
from proxy.config import parse_config
from proxy.store import build_store
from proxy.telemetry.events import Bus

_SESSIONS = 100_000
_REQUESTS, _PER_SECOND = 1000, 100
_FLOOD = 6400
_VIEWS = {
    "overview": ("overview", "Routes"),
    "sessions": ("sessions", "Last seen"),
    "a search by id": ("sessions?search=SESSION-12345", "session-12345"),
    "a filter by state": ("sessions?state=stopped", "No session matches"),
}


async def main() -> None:
    with TemporaryDirectory(prefix="backstay-bench-") as folder:
        await _fill(state := Path(folder, "state.db"))

        def command(port: int, provider: str, home: Path) -> list[str]:
            shutil.copy(state, home)
            return OPERATED.command(port, provider, home)

        async with set_up(replace(OPERATED, command=command)) as rig:
            await _steady(rig, "warming up")
            await _browse(rig)
            await _steady(rig, "no console")
            await _stall(rig)


async def _fill(state: Path) -> None:
    route = {"model": "*", "targets": [{"provider": "ollama"}]}
    config = parse_config({"providers": {"ollama": {}}, "routes": [route], "state": str(state)})
    store = build_store(config, Bus(), time.time)
    await store.open()
    for number in range(_SESSIONS):
        await store.admit(f"session-{number}", None, None)
    await store.close()


async def _browse(rig: Rig) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = await browser.new_page()
        await page.goto(f"{rig.gateway.url}/console#/usage")
        await page.get_by_label("Admin token").fill(ADMIN_TOKEN)
        await page.keyboard.press("Enter")
        await page.get_by_text("No clients").wait_for()
        for title, (place, text) in _VIEWS.items():
            await asyncio.gather(_open(page, title, place, text), _steady(rig, title))


async def _open(page: Page, title: str, place: str, text: str) -> None:
    began = time.perf_counter()
    await page.evaluate("place => { location.hash = place }", f"#/{place}")
    await page.get_by_text(text).wait_for()
    print(f"{title:22}shown in {(time.perf_counter() - began) * 1000:.0f} ms")


async def _steady(rig: Rig, title: str) -> None:
    async def timed(number: int) -> float:
        await asyncio.sleep(number / _PER_SECOND)
        began = time.perf_counter()
        await _ask(rig, number % CONCURRENCY)
        return (time.perf_counter() - began) * 1000

    before = rig.gateway.cpu()
    cuts = statistics.quantiles(await asyncio.gather(*map(timed, range(_REQUESTS))), n=100)
    busy = (rig.gateway.cpu() - before) * _PER_SECOND / _REQUESTS
    print(f"{title:22}p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, {busy:.1%} of a core")


async def _stall(rig: Rig) -> None:
    """The reader asks for every event, which the console never does, and reads none."""

    async def flood(worker: int) -> None:
        for _ in range(_FLOOD // CONCURRENCY):
            await _ask(rig, worker)

    headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
    async with rig.client.get(f"{rig.gateway.url}/admin/events", headers=headers):
        for sent in range(0, 5 * _FLOOD, _FLOOD):
            if sent:
                await rig.cpu_of(flood)
            print(f"{'a stalled reader':22}{rig.gateway.rss() / 2**20:.1f} MiB at {sent} requests")


async def _ask(rig: Rig, session: int) -> None:
    async with await rig.send(payloads.request(payloads.CHAT, f"session-{session}")) as response:
        await response.read()


if __name__ == "__main__":
    asyncio.run(main())
