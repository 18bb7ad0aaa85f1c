// What has happened since this tab was opened.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { empty, sessionLink } from "./parts.js";

const name = (text) => h("strong", text);
const whom = ({ session, client }) =>
  session == null ? ["Client ", name(client)] : sessionLink(session);

const STORIES = {
  "target.down": (it) => ["bad", name(it.target), ` went down on ${it.route}: ${it.reason}`],
  "target.up": (it) => ["good", name(it.target), ` is back on ${it.route}`],
  "session.pinned": (it) => ["info", whom(it), " was pinned to ", name(it.target)],
  "session.unpinned": (it) => ["plain", whom(it), " is no longer pinned to ", name(it.target)],
  "session.cancelled": (it) => ["plain", whom(it), " was cancelled"],
  "session.stopped": (it) => ["bad", whom(it), " was stopped"],
  "session.resumed": (it) => ["good", whom(it), " was resumed"],
  "session.deleted": (it) => ["plain", whom(it), " was deleted"],
  "approval.requested": (it) => ["warn", sessionLink(it.session), " asks to use ", name(it.tool)],
  "approval.resolved": (it) => [
    "plain",
    sessionLink(it.session),
    it.decision === "deny" ? " was denied " : " was allowed ",
    name(it.tool),
    ` (${it.decided_by})`,
  ],
};

// None of these comes with every request, so an open console adds nothing to a request's work.
export const EVENT_TYPES = Object.keys(STORIES);

export function activity(events) {
  if (!events.length) {
    return empty("Quiet so far", "Outages, pins, stops and approvals appear here as they happen.");
  }
  return h("ol.card.activity", events.map(entry));
}

function entry({ type, timestamp, data }) {
  const [tone, ...story] = STORIES[type](data);
  return h(
    `li.${tone}`,
    { key: `${timestamp} ${type} ${data.session}` },
    h("time", { datetime: timestamp }, clock(Date.parse(timestamp) / 1000)),
    h("span", story),
  );
}
