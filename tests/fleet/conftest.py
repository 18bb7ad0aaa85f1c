import asyncio
from itertools import count

import pytest

from tests.support.rig import real_process


@pytest.fixture
async def replicas(a, b, redis, tmp_path):
    """Starts real processes on one Redis."""
    numbers = count()
    async with real_process(a, b, tmp_path) as launch:

        def replica(**settings):
            (folder := tmp_path / f"replica-{next(numbers)}").mkdir()
            return launch(folder=folder, state=redis.url, **settings)

        async def start(how_many, **settings):
            return await asyncio.gather(*(replica(**settings) for _ in range(how_many)))

        yield start
