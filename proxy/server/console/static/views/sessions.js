// Finding a session. The proxy does the searching, so the page holds only one screenful.

import { all, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, ago, count } from "../lib/format.js";
import { address, here, refine } from "../lib/places.js";
import { badge, choice, empty, heading, muted, pips } from "./parts.js";
import { sessionLink, stateBadge, table } from "./parts.js";
import { outcome } from "./turn.js";

const TYPING_MS = 250;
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

let typing;

export const sessions = {
  title: "Sessions",
  section: "sessions",

  async load(query, signal) {
    const [page, clients, routes] = await Promise.all([
      get("sessions", { ...query, turns: 1 }, signal),
      all("clients", {}, signal),
      get("routes", { limit: 1 }, signal),
    ]);
    return { page, clients, threshold: routes.data[0].threshold };
  },

  draw: ({ page, clients, threshold }, { query }) => [
    heading("Sessions", "Conversations and agent runs, the newest first."),
    filters(query, clients),
    page.data.length ? table(columns(threshold), page.data, ({ id }) => id) : nothing(query),
    pages(query, page.next),
  ],
};

function filters(query, clients) {
  const oninput = ({ target }) => {
    const search = () => here().view === "sessions" && refine({ search: target.value, cursor: "" });
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  };
  const field = { type: "search", "aria-label": "Search", placeholder: "Search by id" };
  const names = [["", "Any client"], ...clients.map(({ name }) => [name, name])];
  return h(
    "div.filters",
    { key: "filters", role: "search" },
    h("input", { ...field, value: query.search ?? "", oninput }),
    choice("State", "state", query.state, STATES),
    choice("Routing", "routing", query.routing, ROUTINGS),
    clients.length > 0 && choice("Client", "client", query.client, names),
  );
}

const columns = (threshold) => [
  { title: "Session", cell: ({ id }) => sessionLink(id) },
  { title: "State", cell: ({ state }) => stateBadge(state) },
  { title: "Last request", cell: ({ turns }) => (turns.length ? outcome(turns[0]) : NOTHING) },
  { title: "Routing", cell: ({ routes }) => routing(routes, threshold) },
  { title: "Turns", numeric: true, cell: ({ turn_count }) => count(turn_count) },
  { title: "Last seen", numeric: true, cell: ({ seen_at }) => muted(ago(seen_at)) },
];

function routing(routes, threshold) {
  const standings = Object.values(routes);
  const pins = standings.filter(({ pinned }) => pinned);
  if (pins.length) return pins.map(({ pinned }) => badge("info", `pinned to ${pinned.target}`));
  const rescues = Math.max(0, ...standings.map(({ rescues }) => rescues));
  return rescues ? pips(rescues, threshold) : muted(NOTHING);
}

function pages(query, next) {
  const link = (cursor, text) => h("a", { href: address("sessions", { ...query, cursor }) }, text);
  const links = [query.cursor && link("", "← Newest"), next && link(next, "Older →")];
  return h("nav.pages", { "aria-label": "Pages" }, links);
}

function nothing(query) {
  if (Object.keys(query).length) {
    return empty("No session matches", h("a", { href: address("sessions") }, "Clear the filters"));
  }
  const header = h("code", "x-backstay-session");
  return empty("No sessions yet", "Point a client at the proxy. ", header, " names its session.");
}
