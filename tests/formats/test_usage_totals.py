"""However a provider's counts overlap, the kinds that are charged add up to its total."""

import random

from msgspec.structs import astuple

from proxy.formats.chat.usage import usage_in


def test_the_kinds_add_up_to_the_total():
    pick = random.Random(7).choice
    sizes = (0, 1, 40, 60, 100, 160)
    for _ in range(3000):
        prompt, completion = pick(sizes), pick(sizes[1:])
        cache = {"cached_tokens": pick(sizes), "cache_write_tokens": pick(sizes)}
        reported = {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion + pick(sizes),
            "completion_tokens_details": {"reasoning_tokens": pick(sizes)},
            **pick([cache, {"prompt_tokens_details": cache}]),
        }
        kinds = astuple(usage_in({"usage": reported}))
        assert (sum(kinds), min(kinds) >= 0) == (reported["total_tokens"], True), reported
