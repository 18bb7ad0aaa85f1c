from structlog.testing import capture_logs

from proxy.telemetry.deferred import Deferred


def test_items_are_done_in_order_and_only_a_few_wait():
    done = []
    deferred = Deferred(done.append)
    for number in range(1000):
        deferred.add(number)
    assert 900 < len(done) < 1000
    deferred.catch_up()
    assert done == [*range(1000)]


def test_an_item_that_fails_costs_no_other():
    done = []
    deferred = Deferred(lambda number: done.append(6 // number))
    for number in (2, 0, 3):
        deferred.add(number)
    with capture_logs() as lines:
        deferred.catch_up()
    assert (done, [it["event"] for it in lines]) == ([3, 2], ["listener.failed"])
