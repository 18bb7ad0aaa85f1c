from proxy.core.bounded import Bounded


def test_the_key_that_was_set_longest_ago_is_forgotten():
    table = Bounded(2)
    for value, key in enumerate("abac"):
        table[key] = value
    assert table == {"a": 2, "c": 3}
