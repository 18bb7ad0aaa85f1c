import pytest

from bench.rig import set_up
from bench.scale import history
from bench.scale.__main__ import Cost, is_over
from bench.scale.jobs import JOBS, ROOMY

SMALL = Cost(cpu=1, megabytes=10, stall=0.01)


@pytest.mark.parametrize(
    ("large", "over"),
    [
        (Cost(11, 100, 0.1), False),
        (Cost(30, 100, 0.1), True),
        (Cost(11, 300, 0.1), True),
        (Cost(11, 100, 2), True),
    ],
)
def test_a_job_may_neither_outgrow_its_size_nor_stall_others(large, over):
    assert is_over(JOBS[-1], SMALL, large) is over


async def test_each_job_reaches_its_provider_and_checks_its_answers():
    async with set_up(ROOMY) as rig:
        for job in JOBS:
            await job.run(rig, max(job.size // 1000, 1))
        async with rig.client.get(f"{rig.gateway.url}/metrics") as response:
            lines = (await response.text()).splitlines()
    served = [float(it.split()[-1]) for it in lines if it.startswith("backstay_requests_total{")]
    assert sum(served) == JOBS[0].size // 1000 + 100 + len(JOBS[2:])


async def test_each_question_about_a_history_is_answered_rightly(tmp_path, capsys):
    await history.measure(await history.filled(tmp_path, 150_000), 150_000)
    assert "by=client,model" in capsys.readouterr().out
