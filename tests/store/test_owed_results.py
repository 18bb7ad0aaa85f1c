import pytest


@pytest.mark.parametrize("store_kind", ["sqlite", "redis"])
async def test_owed_results_outlive_the_process_until_they_are_forgotten(
    opened, state, redis, store_kind
):
    where = {"state": redis.url if store_kind == "redis" else str(state)}
    async with opened(**where) as store:
        for key, results in [("x", "[1]"), ("y", "[2]"), ("y", None)]:
            store.owe_results(key, results)
    async with opened(**where) as store:
        assert [await store.owed_results(each) for each in "xy"] == ["[1]", None]


async def test_a_file_keeps_the_newest_for_thirty_days(opened, clock):
    async with opened() as store:
        for number in range(10_001):
            store.owe_results(str(number), "[]")
        assert [await store.owed_results(each) for each in "01"] == [None, "[]"]
        clock.now += 31 * 86_400
        await store.sweep()
    async with opened() as store:
        assert await store.owed_results("10000") is None
