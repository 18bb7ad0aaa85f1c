"""The files in config/fleet."""

import asyncio
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from proxy.config import Retry, Timeouts
from proxy.simulator import Reply
from tests.support.formats import CHAT
from tests.support.programs import promtool
from tests.support.rig import Rig
from tests.support.servers import free_port, nginx

FLEET = Path(__file__).parents[2] / "config/fleet"


async def test_a_rolling_restart_behind_nginx_loses_no_answer(replicas, a, tmp_path):
    async def replica_at(port):
        timeouts = {"drain_delay": 0.1, "drain": 60}
        return (await replicas(1, arguments=("--listen", f"127.0.0.1:{port}"), timeouts=timeouts))[
            0
        ]

    ports = [free_port(), free_port()]
    fleet = await asyncio.gather(*map(replica_at, ports))
    answers, over = [], asyncio.Event()
    async with nginx(tmp_path, (FLEET / "nginx.conf").read_text(), ports) as balancer:
        front = Rig(f"http://127.0.0.1:{balancer.port}", fleet[0].process, fleet[0].http)

        async def load():
            while not over.is_set():
                answers.append(await front.text(CHAT, session=None))
                await asyncio.sleep(0.01)  # Leaves the machine time to start a replica.

        async with asyncio.timeout(100), asyncio.TaskGroup() as tasks:
            tasks.create_task(load())
            for port, old in zip(ports, fleet, strict=True):
                paused = Reply(after=1, gate=asyncio.Event())
                a.script(*[paused] * 300)
                streams = [
                    tasks.create_task(front.text(CHAT, session=f"{it}")) for it in range(300)
                ]
                await a.until(lambda it=paused: sum(r.step is it for r in a.requests) == 300, 60)
                old.process.child.terminate()
                assert (await old.logged("draining"))[0]["requests"] > 100
                paused.gate.set()
                answers += await asyncio.gather(*streams)
                assert await old.process.child.wait() == 0
                await replica_at(port)
            over.set()
    assert len(answers) > 600
    assert [it for it in answers if not ("today" in it and it.endswith("[DONE]\n\n"))] == []


def test_the_grace_periods_fit_the_drain():
    yaml = YAML(typ="safe", pure=True)
    timeouts = Timeouts(**yaml.load(FLEET.parent / "backstay.fleet.yaml")["timeouts"])
    services = yaml.load(FLEET / "compose.yaml")["services"]
    pod = next(yaml.load_all(FLEET / "kubernetes.yaml"))["spec"]["template"]["spec"]
    periods = [int(services[it]["stop_grace_period"][:-1]) for it in ("backstay-1", "nginx")]
    periods.append(pod["terminationGracePeriodSeconds"])
    assert min(periods) > timeouts.drain_delay + timeouts.drain
    assert timeouts.drain > timeouts.unstreamed + timeouts.response
    probe = pod["containers"][0]["readinessProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] < timeouts.drain_delay


def test_nginx_outwaits_an_unstreamed_fallback():
    count, unit = re.search(
        r"read_timeout (\d+)([mh])", (FLEET / "nginx.conf").read_text()
    ).groups()
    longest = Retry().attempts * (Timeouts().unstreamed + Timeouts().response)
    assert int(count) * {"m": 60, "h": 3600}[unit] > longest


@pytest.mark.parametrize("name", ["prometheus.yml", "prometheus.kubernetes.yml"])
def test_a_scrape_config_is_valid_and_sends_the_token_that_compose_mounts(name):
    promtool("check", "config", "--syntax-only", FLEET / name)
    yaml = YAML(typ="safe", pure=True)
    file = yaml.load(FLEET / name)["scrape_configs"][0]["authorization"]["credentials_file"]
    (secret,) = yaml.load(FLEET / "compose.yaml")["services"]["prometheus"]["secrets"]
    assert file == f"/run/secrets/{secret}"
