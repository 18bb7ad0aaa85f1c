// Which provider is sick, who is affected, and what waits for the operator.

import { all, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, sum } from "../lib/format.js";
import { address } from "../lib/places.js";
import { activity } from "./activity.js";
import { chain, healthOf, linksOf } from "./chain.js";
import { heading, section } from "./parts.js";

export const overview = {
  title: "Overview",
  section: "overview",

  async load(_query, signal) {
    const loads = [get("status", {}, signal).catch(unlessStoreDown), all("routes", {}, signal)];
    const [status, routes] = await Promise.all(loads);
    return { status, routes };
  },

  draw: ({ status, routes }, app) => [
    heading(verdict(status, routes), "Traffic through this process in the last five minutes."),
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

function verdict(status, routes) {
  const dead = routes.filter((route) => linksOf(route).every(({ target }) => !target.up));
  const say = (tone, text) => h(`span.verdict.${tone}`, text);

  if (dead.length) return say("bad", `No healthy target for ${list(dead.map((it) => it.name))}`);
  if (!status) return say("bad", "The store is down");
  for (const trouble of ["Down", "Failing"]) {
    const links = routes.flatMap(linksOf).filter((link) => healthOf(link) === trouble);
    const sick = [...new Set(links.map(({ target }) => target.provider))];
    const verb = sick.length > 1 ? "are" : "is";
    if (sick.length) return say("warn", `${list(sick)} ${verb} ${trouble.toLowerCase()}`);
  }
  return status.ready ? say("good", "All targets are up") : say("warn", "The proxy is not ready");
}

const list = (names) => new Intl.ListFormat("en-GB").format(names);

function tiles(status, routes, waiting) {
  const [requests, failed, rescues] = ["requests", "failed", "rescues"].map((name) =>
    sum(routes, (route) => route.traffic[name]),
  );
  const pinned = status && sum(routes, (route) => pinnedOn(route, status));
  const share = (part) => `${percent(part, requests)} of requests`;
  const sessions = (routing) => address("sessions", { routing });
  return h(
    "div.tiles",
    tile("Requests", requests, `${count(status?.in_flight)} in flight`),
    tile("Failed", failed, share(failed), { tone: "bad" }),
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
