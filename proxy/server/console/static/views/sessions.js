// Finding a session. The proxy does the searching, so the page holds only one screenful.

import { get, unless } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, ago, cost, count, plural } from "../lib/format.js";
import { address } from "../lib/places.js";
import {
  PERIODS,
  choice,
  clientChoices,
  filters,
  named,
  noMatch,
  pages,
  searchField,
} from "./filters.js";
import { badge, empty, heading, muted, noHistory, pips } from "./parts.js";
import { sessionLink, stateBadge, table } from "./parts.js";
import { outcome } from "./turn.js";

const MOST_SUB_AGENTS = 5;
const ORDERS = [
  ["", "Newest first"],
  ["usd", "Most spent"],
  ["requests", "Most requests"],
];
const STATES = [
  ["", "Any state"],
  ["running", "Running"],
  ["waiting", "Waiting"],
  ["idle", "Idle"],
  ["stopped", "Stopped"],
];
const ROUTINGS = [
  ["", "Any routing"],
  ["rescued", "Rescued lately"],
  ["pinned", "Pinned"],
];

export const sessions = {
  title: "Sessions",
  section: "sessions",

  /** A ranking is of whole runs, which only history can add up. */
  async load({ since = "24h", ...query }, signal) {
    const { sort, client = "", cursor = "" } = query;
    const ranking = () => get("runs", { sort, client, cursor, since }, signal);
    const [runs, clients, routes] = await Promise.all([
      sort && ranking().catch(unless("history_off")),
      clientChoices(signal),
      get("routes", { limit: 1 }, signal),
    ]);
    const live = { ...query, sort: sort ? "requests" : "", turns: 1 };
    const page = runs ?? (await get("sessions", live, signal));
    return { page, ranked: Boolean(runs), clients, threshold: routes.data[0].threshold };
  },

  draw: ({ page, ranked, clients, threshold }, { query }) => [
    heading(
      "Sessions",
      ranked
        ? "Runs that were active in the period, with all that they and their sub-agents have used."
        : `Conversations and agent runs, the ${query.sort ? "busiest" : "newest"} first.`,
      choice("Order", "sort", query.sort, ORDERS),
    ),
    filters(
      ranked
        ? choice("Period", "since", query.since ?? "24h", PERIODS)
        : [
            searchField("Search by id", query.search),
            choice("State", "state", query.state, STATES),
            choice("Routing", "routing", query.routing, ROUTINGS),
          ],
      named("Client", "client", query.client, clients),
    ),
    query.sort === "usd" && !ranked && noHistory("a session’s spend is not known"),
    page.data.length === 0 && noMatch("session", noneYet()),
    page.data.length > 0 &&
      (ranked
        ? table(RUN_COLUMNS, page.data.flatMap((it) => runRows(it, query.sort)), keyOf)
        : table(liveColumns(threshold), nested(page.data), keyOf)),
    pages(page.next),
  ],
};

const keyOf = ({ id, depth }) => `${depth} ${id}`;
const indented = (depth, ...content) =>
  h(depth ? "span.child" : "span", { "--depth": Math.min(depth, 4) }, content);
const lastSeen = { title: "Last seen", numeric: true, cell: ({ seen_at }) => muted(ago(seen_at)) };

const RUN_COLUMNS = [
  { title: "Session", cell: (it) => indented(it.depth, it.label ?? sessionLink(it.id)) },
  { title: "Requests", numeric: true, cell: (it) => count(it.requests) },
  { title: "Failed", numeric: true, cell: (it) => count(it.failures) },
  { title: "Spent", numeric: true, cell: (it) => h(it.depth ? "span" : "strong", cost(it)) },
  lastSeen,
];

function runRows(run, sort) {
  const children = run.sessions.slice(1).sort((one, other) => other[sort] - one[sort]);
  const href = address("session", { id: run.id });
  const all = h("a.muted", { href }, ` with ${plural(children.length, "sub-agent")}`);
  return [
    { ...run, depth: 0, label: [sessionLink(run.id), children.length > 0 && all] },
    ...children.slice(0, MOST_SUB_AGENTS).map((it) => ({ ...it, depth: 1 })),
  ];
}

const liveColumns = (threshold) => [
  { title: "Session", cell: liveName },
  { title: "State", cell: ({ state }) => stateBadge(state) },
  { title: "Last request", cell: ({ turns }) => (turns.length ? outcome(turns[0]) : NOTHING) },
  { title: "Routing", cell: ({ routes }) => routing(routes, threshold) },
  { title: "Requests", numeric: true, cell: ({ requests }) => count(requests) },
  { title: "Spent", numeric: true, cell: (it) => (it.usd == null ? NOTHING : cost(it)) },
  lastSeen,
];

const liveName = ({ id, parent, depth }) =>
  indented(depth, sessionLink(id), parent && !depth && muted(" under ", parent));

/** Each session after its parent, if that is on the page too. */
function nested(list) {
  const ids = new Set(list.map(({ id }) => id));
  const byParent = Map.groupBy(list, ({ parent }) => (ids.has(parent) ? parent : null));
  const under = (parent, depth) =>
    (byParent.get(parent) ?? []).flatMap((it) => [{ ...it, depth }, ...under(it.id, depth + 1)]);
  return under(null, 0);
}

function routing(routes, threshold) {
  const standings = Object.values(routes);
  const pins = standings.filter(({ pinned }) => pinned);
  if (pins.length) return pins.map(({ pinned }) => badge("info", `pinned to ${pinned.target}`));
  const rescues = Math.max(0, ...standings.map(({ rescues }) => rescues));
  return rescues ? pips(rescues, threshold) : muted(NOTHING);
}

function noneYet() {
  const header = h("code", "x-backstay-session");
  return empty("No sessions yet", "Point a client at the proxy. ", header, " names its session.");
}
