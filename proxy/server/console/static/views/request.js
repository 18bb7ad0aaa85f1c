// What happened to one request. For an id that is no request's, whatever else has it.

import { get, path, unless } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment } from "../lib/format.js";
import { address } from "../lib/places.js";
import { trail } from "./activity.js";
import { empty, facts, heading, section, sessionLink } from "./parts.js";
import { finder, requestTable } from "./requests.js";
import { attempts, calls, costOf, outcome, tokens } from "./turn.js";

const FEW = 10;

export const request = {
  title: "Request",
  section: "requests",
  every: 10_000,

  async load({ id = "" }, signal) {
    const first = async (list, query) => (await get(list, { ...query, limit: FEW }, signal)).data;
    const it = await get(path`requests/${id}`, {}, signal).catch(unless("request_not_found"));
    if (it) return { it, alike: it.id === id ? [] : await first("requests", { id }) };
    const [live, past, entries] = await Promise.all([
      first("sessions", { search: id, turns: 0 }),
      first("requests", { session: id }).catch(unless("session_ambiguous")),
      first("audit", { search: id }),
    ]);
    const ids = [...live.map((each) => each.id), ...(past ?? []).map((each) => each.session)];
    return { id, sessions: [...new Set(ids)], entries };
  },

  draw: (found) => (found.it ? story(found) : others(found)),
};

const story = ({ it, alike }) => [
  heading(h("span.id", it.id), `A request that began at ${moment(it.started_at)}.`, finder()),
  h("div.card.panel.particulars", facts(particulars(it))),
  section(
    "Attempts",
    it.attempts.length
      ? h("div.card.panel.attempts", attempts(it, { whole: true }))
      : empty("No target was tried", "It ended in the proxy."),
  ),
  it.tool_calls.length > 0 && section("Tool calls", calls(it.tool_calls)),
  alike.length > 1 && section("Requests with the same id", requestTable(alike)),
];

function particulars(it) {
  const tags = Object.entries(it.tags).map((pair) => pair.join("="));
  const tagged = (tag) => [h("a", { href: address("requests", { tag }) }, tag), " "];
  return {
    Outcome: outcome(it),
    "HTTP status": it.status,
    Session: it.session && sessionLink(it.session),
    Client: it.client,
    Model: it.model,
    Route: it.route,
    "Answered by": it.target && `${it.target} (${it.routing})`,
    Took: duration(it.duration),
    "First token": it.time_to_first_token && duration(it.time_to_first_token),
    Tokens: it.usage && tokens(it.usage),
    "From the cache": it.usage?.cache_read ? count(it.usage.cache_read) : null,
    Cost: costOf(it),
    "Caller’s id": it.caller_id && h("span.id", it.caller_id),
    Tags: tags.length ? tags.map(tagged) : null,
    "Left out": it.dropped.join(", ") || null,
  };
}

const others = ({ id, sessions, entries }) => [
  heading(h("span.id", id), "No request that has ended has this id.", finder()),
  sessions.length > 0 &&
    section("Sessions", h("ul.card.panel", sessions.map((it) => h("li", sessionLink(it))))),
  entries.length > 0 && section("In the audit trail", trail(entries)),
  !(sessions.length || entries.length) &&
    empty("Nothing has this id", "Its request may still be running, or be older than the history."),
];
