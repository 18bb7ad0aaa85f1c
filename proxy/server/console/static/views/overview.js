// Which provider is sick, who is affected, and what waits for the operator.

import { all, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, sum } from "../lib/format.js";
import { address } from "../lib/places.js";
import { activity } from "./activity.js";
import { chain } from "./chain.js";
import { badge, heading, section } from "./parts.js";

const NO_STORE = { headline: { level: "bad", text: "The store is down" }, others: [] };

export const overview = {
  title: "Overview",
  section: "overview",

  async load(_query, signal) {
    const loads = [get("status", {}, signal).catch(unlessStoreDown), all("routes", {}, signal)];
    const [status, routes] = await Promise.all(loads);
    return { status, routes };
  },

  draw: ({ status, routes }, app) => [
    verdict(status?.health ?? NO_STORE),
    tiles(status, routes, status && (app.pending?.length ?? status.approvals_pending)),
    section("Routes", routes.map((route) => chain(route, pinnedOn(route, status)))),
    section("Activity", activity(app.events)),
  ],
};

/** Routing goes on without the store, so the routes are still shown. `status` is then null. */
function unlessStoreDown(error) {
  if (error.status === 503) return null;
  throw error;
}

const pinnedOn = (route, status) => status && (status.pinned_sessions[route.name] ?? 0);

const verdict = ({ headline, others }) =>
  heading(
    h(`span.verdict.${headline.level}`, headline.text),
    "Traffic through this process in the last five minutes.",
    others.length > 0 && h("div.actions", others.map(({ level, text }) => badge(level, text))),
  );

function tiles(status, routes, waiting) {
  const total = (name) => status?.traffic[name] ?? sum(routes, (route) => route.traffic[name]);
  const names = ["requests", "failed", "unanswered", "refused", "rescues"];
  const [requests, failed, unanswered, refused, rescues] = names.map(total);
  const pinned = status && sum(routes, (route) => pinnedOn(route, status));
  const share = (part) => `${percent(part, requests)} of requests`;
  const sessions = (routing) => address("sessions", { routing });
  return h(
    "div.tiles",
    tile("Requests", requests, `${count(status?.in_flight)} in flight`),
    tile("Failed", failed, share(failed), { tone: "bad" }),
    tile("Unanswered", unanswered, "the client left first", { tone: "warn" }),
    tile("Refused", refused, "by a limit, budget or stop", { tone: "warn" }),
    tile("Rescued", rescues, share(rescues), { href: sessions("rescued") }),
    tile("Pinned", pinned, "sessions on a fallback", { href: sessions("pinned") }),
    tile("Waiting", waiting, "for approval", { tone: "warn", href: address("approvals") }),
  );
}

function tile(label, number, detail, { tone, href } = {}) {
  return h(
    `${href ? "a" : "div"}.card.tile.${(number && tone) || "plain"}`,
    { href },
    h("span", label),
    h("strong", count(number)),
    h("small", detail),
  );
}
