"""What the manual says that a running proxy serves: metrics, admin calls and reply headers."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from proxy.sessions.identity import SESSION_HEADERS
from proxy.simulator import Status
from tests.docs import source
from tests.docs.reference import Reference, passage
from tests.support.formats import CHAT, MESSAGES
from tests.support.manual import codes, manual
from tests.support.programs import promtool
from tests.support.rig import ADMIN
from tests.support.servers import eventually

METRICS, HTTP = "docs/monitoring.md", "docs/http.md"
KEY = {"x-backstay-key": "key"}
PRICE = {"price": {"input": 1, "output": 1}}
FAILING_HOOK = "class hook:\n    async def on_event(self, event): raise ValueError"


@pytest.fixture
async def proxy(start, python_hook):
    return await start(
        provider_a={"api": "chat"},
        provider_b={"api": "chat"},
        target_a=PRICE,
        target_b=PRICE,
        clients={"team": {"key": "key", "budget": {"usd": 1, "per": "day"}}},
        approvals={},
        hooks=[python_hook(FAILING_HOOK)],
    )


@pytest.fixture
async def families(proxy, a):
    """A scrape, after traffic that gives every metric a series."""
    a.script(Status(503))
    await proxy.text(CHAT, headers=KEY)
    await proxy.turn()
    await eventually(lambda: proxy.metric("hook_events_dropped_total"))
    async with proxy.http.get(f"{proxy.url}/metrics", headers=ADMIN) as response:
        scraped = text_string_to_metric_families(await response.text())
    return [family for family in scraped if not family.name.startswith("process_")]


def documented_metrics(pages):
    return {
        name: (kind, set(codes(labels)))
        for kind in ("counter", "gauge", "histogram")
        for names, labels in pages[METRICS].rows(kind)
        for name in codes(names)
    }


def actual_metrics(families):
    facts = {}
    for family in families:
        assert family.samples, f"the test's traffic gives {family.name} no series"
        assert family.documentation, f"{family.name} has no help text"
        name = family.name + "_total" * (family.type == "counter")
        facts[name] = (family.type, family.samples[0].labels.keys() - {"le"})
    return facts


async def test_the_metrics_and_their_labels_are_those_served(families):
    Reference(
        documented_metrics,
        actual_metrics,
        [
            (METRICS, "`backstay_pins_total`", "`backstay_pins`"),
            (METRICS, "`backstay_budget_usd`, ", ""),
            (METRICS, "| `route`, `cause` |", "| `cause` |"),
            (METRICS, "| histogram |", "| gauge |"),
        ],
    ).check(families)


def test_each_metric_that_the_prose_names_exists():
    spans = {it for page in manual().values() for it in page.spans if it.startswith("backstay_")}
    named = {re.sub(r"(_bucket|_count|_sum)?({.*)?$", "", span) for span in spans}
    assert named == documented_metrics(manual()).keys()


async def test_each_query_finds_series_in_prometheus(families, tmp_path):
    samples = [sample for family in families for sample in family.samples]
    series = [
        {"series": f"{it.name}{{{selector(it.labels)}}}", "values": f"0+{it.value:f}x10"}
        for it in samples
    ]

    def run(queries):
        found = [{"labels": "{}", "value": 1}]
        cases = [
            {"expr": f"count(({it}) >= 0) > bool 0", "eval_time": "10m", "exp_samples": found}
            for it in queries
        ]
        tests = [{"interval": "1m", "input_series": series, "promql_expr_test": cases}]
        (tmp_path / "queries.yml").write_text(json.dumps({"tests": tests}))
        promtool("test", "rules", tmp_path / "queries.yml")

    queries = [block.text for block in manual().blocks if block.language == "promql"]
    run(queries)
    grouped_by = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", " ".join(queries))))
    assert set(grouped_by) <= {label for sample in samples for label in sample.labels}
    with pytest.raises(AssertionError, match="got: nil"):
        run([queries[0].replace("_total", "")])


def selector(labels):
    return ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())


def documented_calls(pages):
    page = pages[HTTP]
    facts = {
        call: (role, set(codes(takes)), kind == "list")
        for kind in ("list", "call")
        for calls, role, takes in page.rows(kind)
        for call in codes(calls)
    }
    for heading in ("Sessions", "Approvals"):
        facts[heading] = {name for row in page.rows("field", heading) for name in codes(row[0])}
    return facts


def actual_calls(description):
    def fields(holder):
        reference = holder["content"]["application/json"]["schema"]["$ref"]
        return set(description["components"]["schemas"][reference.rpartition("/")[2]]["properties"])

    paths, paging = description["paths"], {"limit", "cursor"}
    facts = {
        "Sessions": fields(paths["/admin/sessions/{id}"]["get"]["responses"]["200"]),
        "Approvals": fields(paths["/admin/approvals/{id}"]["post"]["responses"]["200"]),
    }
    for path, methods in paths.items():
        for method, call in methods.items():
            assert call["description"], f"{method} {path} is not described"
            takes = {each["name"] for each in call["parameters"] if each["in"] == "query"}
            takes |= fields(call["requestBody"]) if "requestBody" in call else set()
            facts[f"{method.upper()} {path}"] = (call["x-role"], takes - paging, paging <= takes)
    return facts


async def test_the_admin_calls_are_those_served(proxy):
    Reference(
        documented_calls,
        actual_calls,
        [
            (HTTP, "`POST /admin/reload`", "`PUT /admin/reload`"),
            (HTTP, "| approver | `decision`", "| viewer | `decision`"),
            (HTTP, "`client`, `since`", "`client`"),
            (HTTP, "`created_at`, `seen_at`", "`created_at`, `seen_at`, `left_at`"),
        ],
    ).check(await proxy.get("openapi.json"))


async def test_the_reply_headers_are_those_sent(proxy):
    translated = proxy.post(MESSAGES, headers=KEY, stream=False, top_k=1)
    counted = proxy.http.post(
        f"{proxy.url}/v1/messages/count_tokens", json=MESSAGES.body(), headers=KEY
    )
    async with translated as first, counted as second:
        sent = {it for it in (*first.headers, *second.headers) if it.startswith("x-backstay-")}
    in_source = {f"x-backstay-{name}" for name, *_ in source.calls_to(r".*\.note") if name}
    assert in_source <= sent, "the test's requests no longer bring out every header"
    Reference(
        lambda pages: {it for row in pages[HTTP].rows("in the reply") for it in codes(row[0])},
        lambda: sent,
        [(HTTP, "`x-backstay-attempts`", "`x-backstay-tries`")],
    ).check()
    spans = {it for page in manual().values() for it in page.spans}
    named = {name for it in spans for name in re.findall(r"x-backstay-[\w-]+", it)}
    assert named <= sent | source.strings(r"x-backstay-[\w-]+")


def test_the_session_headers_are_listed_in_their_order():
    listed = passage(manual()[HTTP], "at most 256 bytes:", "With `clients`")
    assert tuple(codes(listed)) == SESSION_HEADERS
