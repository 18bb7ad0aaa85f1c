// What a session and its sub-agents did, from history.

import { h } from "../lib/dom.js";
import { cost, count, percent, plural } from "../lib/format.js";
import { trail } from "./activity.js";
import { outages } from "./outages.js";
import { muted, section, sessionLink, table, tile } from "./parts.js";
import { calls, tokens } from "./turn.js";

const MOST_SHOWN = 20;
const TOTALS = [
  { title: "Requests", numeric: true, cell: (it) => count(it.requests) },
  { title: "Tokens", numeric: true, cell: (it) => tokens(it.tokens) },
  { title: "Cost", numeric: true, cell: cost },
];
const TARGETS = [
  { title: "Model", cell: (it) => h("strong", it.model) },
  { title: "Target", cell: (it) => [it.target, muted(` on ${it.route}`)] },
  ...TOTALS,
];
const MEMBERS = [{ title: "Session", cell: (it) => sessionLink(it.id) }, ...TOTALS];

export function totals(run) {
  const share = (part) => `${percent(part, run.requests)} of requests`;
  const { children } = run;
  const whose = children.length ? `with ${plural(children.length, "sub-agent")}` : "in history";
  return h(
    "div.tiles",
    tile("Spent", cost(run), tokens(run.tokens)),
    tile("Requests", run.requests, whose),
    tile("Failed", run.failures, share(run.failures), { tone: "bad" }),
    tile("Refused", run.refusals, share(run.refusals), { tone: "warn" }),
    tile("Rescued", run.rescues, share(run.rescues)),
  );
}

export function report(run) {
  const asEntries = (type, list) => list.map((data) => ({ type, timestamp: data.timestamp, data }));
  const events = [...asEntries("session.pinned", run.pins), ...run.events].sort((one, other) =>
    one.timestamp.localeCompare(other.timestamp),
  );
  const open = run.tool_calls.filter(({ status }) => status === "delivered");
  const rest = run.tool_calls.filter(({ status }) => status !== "delivered");
  const members = run.children.length ? byCost(run.sessions) : [];
  const cut = run.truncated.map((name) => name.replace("_", " ")).join(", ");
  return [
    cut && muted(`This report has only the newest ${cut}.`),
    part("May have run", open, calls),
    part("Decisions", asEntries("approval.resolved", run.decisions), trail),
    part("Logged by a rule", asEntries("rule.matched", run.logged), trail),
    part("By model", byCost(run.targets), (rows) => table(TARGETS, rows, (it) => it.model)),
    part("By session", members, (rows) => table(MEMBERS, rows, (it) => it.id)),
    part("Outages", run.outages, outages),
    part("Events", events, trail),
    part("Other tool calls", rest, calls),
  ];
}

const byCost = (rows) => rows.toSorted((one, other) => one.usd - other.usd);

/** The end of a list comes first, and a long one's beginning is folded away. */
function part(title, items, draw) {
  const reversed = items.toReversed();
  const [shown, more] = [reversed.slice(0, MOST_SHOWN), reversed.slice(MOST_SHOWN)];
  if (!shown.length) return null;
  return section(title, draw(shown), more.length > 0 && folded(`${more.length} more`, more, draw));
}

const folded = (label, items, draw) => h("details.folded", h("summary", label), draw(items));
