// Which provider is sick, who is affected, what waits for the operator, and what happened before.

import { all, fromHistory, get, unless } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, seconds, sum } from "../lib/format.js";
import { address } from "../lib/places.js";
import { activity } from "./activity.js";
import { chain } from "./chain.js";
import { PERIODS, choice } from "./filters.js";
import { outages } from "./outages.js";
import { badge, empty, heading, muted, noHistory, section, tile } from "./parts.js";
import { timeline } from "./timeline.js";

const NO_STORE = { headline: { level: "bad", text: "The store is down" }, others: [] };
const ACTIVITY = { type: "approval.*,session.*,target.*,budget.*", limit: 200 };
const USUAL_PERIOD = "24h";
const MOST_OUTAGES = 5;

export const overview = {
  title: "Overview",
  section: "overview",

  async load({ since = USUAL_PERIOD }, signal) {
    // Routing goes on without the store or the history, so the routes are still shown.
    const [status, routes, past] = await Promise.all([
      get("status", {}, signal).catch(unless("store_unavailable")),
      all("routes", {}, signal),
      fromHistory((signal) => loadPast(since, signal), signal),
    ]);
    return { status, routes, past };
  },

  draw: ({ status, routes, past }, app) => [
    verdict(status ? status.health : NO_STORE, past),
    h(
      "div.stack.current",
      tiles(status, routes, status && (app.pending?.length ?? status.approvals_pending)),
      section("Routes", routes.map((route) => chain(route, pinnedOn(route, status)))),
    ),
    past?.timeline ? history(past, app.query) : section("History", absent(past)),
    section("Activity", activity(past?.entries ? completed(past, app) : app.events)),
  ],
};

async function loadPast(since, signal) {
  const [kept, timeline, outages, audit] = await Promise.all([
    get("history", {}, signal),
    get("timeline", { since }, signal),
    get("outages", { since, limit: 100 }, signal),
    get("audit", ACTIVITY, signal),
  ]);
  return { ...kept, timeline, outages, entries: audit.data };
}

const pinnedOn = (route, status) => status && (status.pinned_sessions[route.name] ?? 0);

function verdict({ headline, others }, past) {
  const badges = [
    ...others.map(({ level, text }) => badge(level, text)),
    past?.problem && badge("warn", "The history is down"),
  ].filter(Boolean);
  return heading(
    h(`span.verdict.${headline.level}`, headline.text),
    "Traffic through this process in the last five minutes.",
    badges.length > 0 && h("div.actions", badges),
  );
}

function tiles(status, routes, waiting) {
  const total = (name) => status?.traffic[name] ?? sum(routes, (route) => route.traffic[name]);
  const names = ["requests", "failed", "unanswered", "refused", "rescues"];
  const [requests, failed, unanswered, refused, rescues] = names.map(total);
  const pinned = status && sum(routes, (route) => pinnedOn(route, status));
  const share = (part) => `${percent(part, requests)} of requests`;
  const ended = (ended, tone) => ({ tone, href: address("requests", { ended }) });
  const sessions = (routing) => ({ href: address("sessions", { routing }) });
  return h(
    "div.tiles",
    tile("Requests", requests, `${count(status?.in_flight)} in flight`, ended()),
    tile("Failed", failed, share(failed), ended("failed", "bad")),
    tile("Unanswered", unanswered, "the client left first", ended("unanswered", "warn")),
    tile("Refused", refused, "by backstay", ended("refused", "warn")),
    tile("Rescued", rescues, share(rescues), sessions("rescued")),
    tile("Pinned", pinned, "to a fallback", sessions("pinned")),
    tile("Waiting", waiting, "for approval", { tone: "warn", href: address("approvals") }),
  );
}

function history(past, { since = USUAL_PERIOD }) {
  const { data, next } = past.outages;
  const more = data.slice(MOST_OUTAGES);
  const label = `${more.length} more${next ? ", and older ones that are left out" : ""}`;
  return [
    h("header.heading", h("h2", "History"), choice("Period", "since", since, PERIODS)),
    past.problem && muted(`New records wait or are lost: ${past.problem}`),
    past.dropped > 0 && muted(`${count(past.dropped)} records could not be written.`),
    timeline(past.timeline, data),
    section(
      "Outages",
      data.length ? outages(data.slice(0, MOST_OUTAGES)) : muted("None in this period."),
      more.length > 0 && h("details.folded", h("summary", label), outages(more)),
    ),
  ];
}

const absent = (past) =>
  past
    ? empty("The history cannot be read", past.problem)
    : noHistory("past traffic and outages cannot be shown, and a reload clears the activity");

/** The audit trail lacks the calls that still wait, and the end of an outage after a restart. */
function completed({ entries, outages }, { pending }) {
  const entry = (type, at, data) => ({ type, timestamp: new Date(at * 1000).toISOString(), data });
  const ups = entries.filter(({ type }) => type === "target.up");
  const isTold = ({ target, started_at }) =>
    ups.some((it) => it.data.target === target && seconds(it.timestamp) > started_at);
  const ended = outages.data.filter((it) => it.ended_at && !isTold(it));
  return [
    ...(pending ?? []).map((it) => entry("approval.requested", it.created_at, it)),
    ...ended.map((it) => entry("target.up", it.ended_at, it)),
    ...entries,
  ].sort((one, other) => other.timestamp.localeCompare(one.timestamp));
}
