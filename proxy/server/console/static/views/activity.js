// Events and the audit trail's entries, each told as a sentence.

import { h } from "../lib/dom.js";
import { dollars, moment, plural, seconds } from "../lib/format.js";
import { empty, muted, sessionLink } from "./parts.js";

const MOST_SHOWN = 12;
const DECIDERS = {
  rule: "by a rule",
  grant: "by an earlier grant",
  timeout: "as nobody decided in time",
  withdrawn: "as its request ended first",
  error: "as the store failed",
};
const SCOPES = { once: " once", session: " for the session", always: " always" };

const name = (text) => h("strong", text);
const whom = ({ session, client }) => {
  if (session != null) return sessionLink(session);
  return client == null ? "A caller" : ["Client ", name(client)];
};
const several = (it) => (it.times > 1 ? `${plural(it.times, "session")} were` : [whom(it), " was"]);
const by = ({ decided_by: who }) =>
  Object.hasOwn(DECIDERS, who) ? DECIDERS[who] : ["by ", name(who)];
const ofBudget = ({ spent, usd }) => `: ${dollars(spent)} of ${dollars(usd)}`;

const LIVE = {
  "target.down": (it) => [
    "bad",
    name(it.target),
    ` went down on ${it.route}: ${it.reason}`,
    it.status && `, HTTP ${it.status}`,
  ],
  "target.up": (it) => ["good", name(it.target), ` is back on ${it.route}`],
  "session.pinned": (it) => ["info", several(it), " pinned to ", name(it.target)],
  "session.unpinned": (it) => ["plain", several(it), " unpinned from ", name(it.target)],
  "session.cancelled": (it) => ["plain", whom(it), " was cancelled"],
  "session.stopped": (it) => ["bad", whom(it), " was stopped"],
  "session.resumed": (it) => ["good", whom(it), " was resumed"],
  "session.deleted": (it) => ["plain", whom(it), " was deleted"],
  "budget.warning": (it) => ["warn", whom(it), " is near the end of its budget", ofBudget(it)],
  "budget.exceeded": (it) => ["bad", whom(it), " has spent its budget", ofBudget(it)],
  "approval.requested": (it) => ["warn", whom(it), " asks to use ", name(it.tool)],
  "approval.resolved": (it) => [
    it.decision === "deny" ? "bad" : "good",
    whom(it),
    it.decision === "deny" ? " was denied " : " was allowed ",
    name(it.tool),
    it.decided_by !== "grant" && SCOPES[it.decision],
    " ",
    by(it),
  ],
};
const STORIES = {
  ...LIVE,
  "rule.matched": (it) => ["plain", whom(it), " called ", name(it.tool)],
  "grant.created": (it) => ["info", whom(it), " was granted ", name(it.tool), " ", by(it)],
  "grant.revoked": (it) => ["plain", whom(it), " lost a grant of ", name(it.tool)],
  "admin.action": (it) => [
    it.status < 400 ? "plain" : "warn",
    name(it.by),
    " called ",
    h("code", it.action),
    it.id && [" on ", it.session ? sessionLink(it.session) : h("span.id", it.id)],
    it.params?.usd != null && ` with ${dollars(it.params.usd)}`,
    it.status >= 400 && `, which failed with ${it.status}`,
  ],
};

// None of these comes with every request, so an open console adds nothing to a request's work.
export const EVENT_TYPES = Object.keys(LIVE);

/** The newest few. Pins that follow one another take one line, and so push nothing out. */
export function activity(events) {
  if (!events.length) return empty("Quiet so far", "Outages, pins, stops and approvals go here.");
  const lines = [];
  for (const { type, timestamp, data } of events) {
    // One request can pass both of a budget's marks.
    if (type === "budget.warning" && data.spent >= data.usd) continue;
    const last = lines.at(-1);
    const alike = type.endsWith("pinned") && last?.type === type;
    if (alike && last.data.target === data.target) last.data.times += 1;
    else lines.push({ type, timestamp, data: { ...data, times: 1 } });
  }
  return h("ol.card.activity", lines.slice(0, MOST_SHOWN).map((it) => entry(it)));
}

/** Every entry, with its command and its reasons. */
export const trail = (entries) =>
  h("ol.card.activity.trail", entries.map((it) => entry(it, particulars(it.type, it.data))));

function entry({ type, timestamp, data }, more) {
  const [tone, ...story] = (STORIES[type] ?? untold(type))(data);
  return h(
    `li.${tone}`,
    { key: `${timestamp} ${type} ${data.session}` },
    h("time", { datetime: timestamp }, moment(seconds(timestamp))),
    h("div", h("p", story), more),
  );
}

const untold = (type) => (it) => ["warn", whom(it), ": ", h("code", type)];

function particulars(type, { command, rules, reason, decision, error }) {
  const what = type === "rule.matched" ? "Logged" : "Held";
  const notes = [rules?.length && `${what} by ${rules.join(", ")}`, decision && reason, error];
  return [
    command && h("pre.command", command),
    notes.some(Boolean) && muted(notes.filter(Boolean).join(" · ")),
  ];
}
