// One session: where it stands, what it has done, and what an operator can do to it.

import { get, path, post } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { ago, plural, until } from "../lib/format.js";
import { address } from "../lib/places.js";
import { badge, empty, facts, heading, muted, pips, section } from "./parts.js";
import { sessionLink, stateBadge } from "./parts.js";
import { turn } from "./turn.js";

const EFFECTS = {
  none: ["plain", "No tool call has reached the agent."],
  partial: ["info", "Tool calls have run, and each has reported back."],
  unknown: ["warn", "A tool call may have run, and has not reported back."],
};

export const session = {
  title: "Session",
  section: "sessions",

  async load({ id = "" }, signal) {
    const loads = [get(path`sessions/${id}`, {}, signal), get("routes", { limit: 1 }, signal)];
    const [it, routes] = await Promise.all(loads);
    return { it, threshold: routes.data[0].threshold };
  },

  draw: ({ it, threshold }, app) => [
    heading(h("span.id", it.id), summary(it), app.may("admin") && actions(it, app)),
    h(
      "div.panels",
      panel("State", stateBadge(it.state), stateDetail(it)),
      panel("Toward a pin", standings(it.routes, threshold)),
      panel("Effects", badge(EFFECTS[it.effects][0], it.effects), h("p", EFFECTS[it.effects][1])),
    ),
    section("Turns", timeline(it)),
  ],
};

const panel = (title, ...content) =>
  h("div.card.panel", { role: "group", "aria-label": title }, h("h2", title), content);

const summary = ({ turn_count, created_at, client, parent }) => [
  `${plural(turn_count, "turn")}, begun ${ago(created_at)}`,
  client && ` by ${client}`,
  parent && [", under ", sessionLink(parent)],
];

function stateDetail({ id, state, stop, seen_at }) {
  if (state === "waiting") return h("p", h("a", { href: address("approvals") }, "See what waits"));
  if (!stop) return h("p", `Last seen ${ago(seen_at)}.`);
  const above = stop.session == null ? `client ${stop.client}` : sessionLink(stop.session);
  return h("p", `Stopped ${ago(stop.since)}`, stop.session !== id && [", with ", above], ".");
}

function standings(routes, threshold) {
  const pin = (it) => [badge("info", `pinned to ${it.target}`), it.until && ending(it.until)];
  const ending = (time) => ` ends ${until(time)}`;
  const routing = ({ rescues, pinned }) => (pinned ? pin(pinned) : pips(rescues, threshold));
  const entries = Object.entries(routes).map(([route, it]) => [route, routing(it)]);
  return entries.length ? facts(Object.fromEntries(entries)) : pips(0, threshold);
}

function actions({ id, stop, routes }, app) {
  const run = (action, done) =>
    app.act(async () => done(await post(path`sessions/${id}/${action}`)));
  const ended = ({ cancelled, effects }) =>
    `${plural(cancelled, "request")} ended. ${EFFECTS[effects][1]}`;
  const resumed = ({ state }) => (state === "stopped" ? "A stop above still holds." : "Resumed.");
  const askToStop = async () => {
    const detail = "It and its children are cut off now, and refused until you resume it.";
    if (await confirmed({ title: "Stop this session?", detail, verb: "Stop session" })) {
      run("stop", (acted) => `Stopped. ${ended(acted)}`);
    }
  };
  const button = (look, label, onclick) => h(`button${look}`, { key: label, onclick }, label);
  const pinned = Object.values(routes).some(({ pinned }) => pinned);
  return h(
    "div.actions",
    pinned && button("", "Unpin", () => run("unpin", () => "Unpinned.")),
    !stop && button("", "Cancel requests", () => run("cancel", ended)),
    stop?.session === id
      ? button(".primary", "Resume", () => run("resume", resumed))
      : button(".danger", "Stop", askToStop),
  );
}

function timeline({ turns, turn_count }) {
  if (!turns.length) return empty("No turns yet", "A request appears here once it has ended.");
  const dropped = turn_count - turns.length;
  return [
    h("ol.card.timeline", turns.toReversed().map(turn)),
    dropped > 0 && muted(`${plural(dropped, "earlier turn")} no longer kept.`),
  ];
}
