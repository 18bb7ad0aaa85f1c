// One session: where it stands, what it has done, and what an operator can do to it.

import { ApiError, fromHistory, get, path, post, unless } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { ago, plural, until } from "../lib/format.js";
import { address } from "../lib/places.js";
import { spending } from "./budgets.js";
import { badge, empty, facts, heading, muted, noHistory, pips, section } from "./parts.js";
import { sessionLink, stateBadge } from "./parts.js";
import { report, totals } from "./report.js";
import { outcome, turn } from "./turn.js";

const EFFECTS = {
  none: ["plain", "No tool call has reached the agent."],
  partial: ["info", "Tool calls have run, and each has reported back."],
  unknown: ["warn", "A tool call may have run, and has not reported back."],
};

export const session = {
  title: "Session",
  section: "sessions",

  async load({ id = "" }, signal) {
    const load = (where, signal) => get(where, {}, signal).catch(unless("session_not_found"));
    const [it, past, routes] = await Promise.all([
      load(path`sessions/${id}`, signal),
      fromHistory((signal) => load(path`sessions/${id}/report`, signal), signal),
      get("routes", { limit: 1 }, signal),
    ]);
    const [run, problem] = past?.problem ? [null, past.problem] : [past];
    if (!it && !run) throw new ApiError(problem ? 503 : 404, problem ?? "No session has this id.");
    return { it, run, problem, threshold: routes.data[0].threshold };
  },

  /** `it` is null once the store has forgotten the session, and `run` with no history. */
  draw({ it, run, problem, threshold }, app) {
    const { id, effects } = run ?? it;
    const last = run?.last_request ?? it?.turns.at(-1);
    const lacking = problem
      ? empty("The history cannot be read", problem)
      : noHistory("its spend, commands and decisions cannot be shown");
    return [
      heading(h("span.id", id), summary(it, run), it && app.may("admin") && actions(it, app)),
      run && totals(run),
      h(
        "div.panels",
        panel(
          "State",
          it ? [stateBadge(it.state), stateDetail(it)] : h("p", `Last seen ${ago(run.seen_at)}.`),
          last && h("p", muted("Last request "), outcome(last)),
        ),
        it?.budget && panel("Budget", spending(it.budget)),
        it && panel("Toward a pin", standings(it.routes, threshold)),
        panel("Effects", badge(EFFECTS[effects][0], effects), h("p", EFFECTS[effects][1])),
      ),
      run ? report(run) : lacking,
      section(
        "Turns",
        it && timeline(it, { linked: Boolean(run) }),
        run && h("a", { href: address("requests", { session: id }) }, "All its requests"),
      ),
    ];
  },
};

const panel = (title, ...content) =>
  h("div.card.panel", { role: "group", "aria-label": title }, h("h2", title), content);

function summary(it, run) {
  const { client } = it ?? run;
  const parent = it ? it.parent : run.sessions[0].parent;
  return [
    `Begun ${ago(run?.started_at ?? it.created_at)}`,
    client && ` by ${client}`,
    parent && [", under ", sessionLink(parent)],
  ];
}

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

function timeline({ turns, turn_count }, { linked }) {
  if (!turns.length) return empty("No turns yet", "A request appears here once it has ended.");
  const dropped = turn_count - turns.length;
  return [
    h("ol.card.timeline", turns.toReversed().map((it) => turn(it, { linked }))),
    dropped > 0 && !linked && muted(`${plural(dropped, "earlier turn")} no longer kept.`),
  ];
}
