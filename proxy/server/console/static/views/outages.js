// Outages from history: when, for how long, why, and whom they hit.

import { h } from "../lib/dom.js";
import { duration, moment, plural } from "../lib/format.js";
import { address } from "../lib/places.js";
import { badge, facts, muted, sessionLink } from "./parts.js";

const MOST_SHOWN = 3;
const MOST_KEPT = 100;
const UNTRIED_SECONDS = 900; // Longer than a breaker ever rests a target.

/** The next answer tells when an outage ended only if the target was still being tried. */
export const knownEnd = ({ ended_at, last_failure_at }) =>
  ended_at && ended_at - last_failure_at < UNTRIED_SECONDS ? ended_at : last_failure_at;

export const outages = (list) => h("ol.card.outages", list.map(outage));

function outage(it) {
  const { route, target, model, started_at, ended_at, last_failure_at } = it;
  // The requests that met its first failures began before those did.
  const times = { since: started_at - 60, until: knownEnd(it) + 1 };
  const exact = knownEnd(it) === ended_at;
  const lasted = `lasted ${exact ? "" : "at least "}${duration(knownEnd(it) - started_at)}`;
  return h(
    "li",
    { key: `${started_at} ${route} ${target} ${model}` },
    h(
      "header",
      h("span", h("strong", target), ` on ${route}`, muted(` · ${model}`)),
      ended_at ? badge("plain", lasted) : badge("bad", "no answer since"),
      h("a", { href: address("requests", { route, ...times }) }, "Requests in that time"),
    ),
    h("p.cause", it.reason, it.status >= 300 && `, HTTP ${it.status}`, it.error && `: ${it.error}`),
    facts({
      Began: moment(started_at),
      "Last failed": exact ? null : moment(last_failure_at),
      [exact ? "Back" : "Next answered"]: ended_at && moment(ended_at),
      "Failed attempts": it.failures,
      Clients: worstHit(it.clients, "client", (name) => name),
      Sessions: worstHit(it.sessions, "session", sessionLink),
    }),
  );
}

function worstHit(counts, noun, show) {
  const names = Object.keys(counts).sort((one, other) => counts[other] - counts[one]);
  const listed = (some) => some.map((name, index) => [index > 0 && ", ", show(name)]);
  if (names.length <= MOST_SHOWN) return names.length ? listed(names) : null;
  const least = names.length >= MOST_KEPT && "At least ";
  return h("details", h("summary", least, plural(names.length, noun)), listed(names));
}
