// The requests that history keeps, and the box that finds one by any id.

import { all, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, duration, moment } from "../lib/format.js";
import { address } from "../lib/places.js";
import { chip, choice, clientChoices, filters, named, noMatch, pages, period } from "./filters.js";
import { badge, empty, heading, muted, requestLink, sessionLink, table } from "./parts.js";
import { costOf, outcome } from "./turn.js";

const ENDINGS = [
  ["", "Any outcome"],
  ["ok", "Answered"],
  ["failed", "Failed"],
  ["unanswered", "Unanswered"],
  ["refused", "Refused"],
  ["cancelled", "Cancelled"],
];
const ROUTINGS = [
  ["", "Any routing"],
  ["primary", "Primary"],
  ["rescued", "Rescued"],
  ["pinned", "Pinned"],
  ["diverted", "Diverted"],
];
const BROUGHT_BY_LINKS = ["session", "target", "error", "tag"];
const COLUMNS = [
  { title: "Began", cell: (it) => requestLink(it.id, h("time", moment(it.started_at))) },
  { title: "From", cell: (it) => (it.session ? sessionLink(it.session) : (it.client ?? NOTHING)) },
  { title: "Route", cell: path },
  { title: "Outcome", cell: (it) => [outcome(it), cause(it)] },
  { title: "Took", numeric: true, cell: (it) => duration(it.duration) },
  { title: "Cost", numeric: true, cell: costOf },
];

export const requests = {
  title: "Requests",
  section: "requests",
  every: 5000,

  async load({ ended, ...query }, signal) {
    const ending = {
      failed: { trouble: "failed" },
      unanswered: { trouble: "unanswered" },
      refused: { outcome: "rejected" },
    }[ended] ?? { outcome: ended ?? "" };
    const [page, clients, routes] = await Promise.all([
      get("requests", { ...ending, ...query }, signal),
      clientChoices(signal),
      all("routes", {}, signal),
    ]);
    return { page, clients, routes };
  },

  draw: ({ page, clients, routes }, { query }) => [
    heading("Requests", "Those that have ended, the newest first.", finder()),
    filters(
      choice("Outcome", "ended", query.ended, ENDINGS),
      choice("Routing", "routing", query.routing, ROUTINGS),
      named("Route", "route", query.route, routes),
      named("Client", "client", query.client, clients),
      period(query),
      BROUGHT_BY_LINKS.map((name) => query[name] && chip(query[name], { [name]: "" })),
    ),
    page.data.length
      ? requestTable(page.data)
      : noMatch("request", empty("No requests yet", "A request appears here once it has ended.")),
    pages(page.next),
  ],
};

export const requestTable = (rows) => table(COLUMNS, rows, ({ id }) => id);

export function finder() {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address("request", { id: event.target.querySelector("input").value.trim() });
  };
  const field = { type: "search", required: true, pattern: ".*\\S.*", maxlength: 1000 };
  const placeholder = "Any request or session id";
  return h(
    "form.finder",
    { role: "search", onsubmit },
    h("input", { ...field, "aria-label": "Find by id", placeholder }),
    h("input", { type: "submit", value: "Find" }),
  );
}

function path({ route, target, routing }) {
  const rerouted = routing && routing !== "primary" && [" ", badge("info", routing)];
  return h("span", route ?? NOTHING, target && muted(` → ${target}`), rerouted);
}

function cause({ outcome, attempts }) {
  const failed = outcome !== "ok" && attempts.find(({ error }) => error);
  return failed && h("small.cause", `${failed.target}: ${failed.error}`);
}
