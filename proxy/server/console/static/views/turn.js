// One request: how it ended, a bar for each attempt, and its tool calls.

import { h } from "../lib/dom.js";
import { NOTHING, cost, count, duration, moment } from "../lib/format.js";
import { address } from "../lib/places.js";
import { badge, muted, requestLink, sessionLink } from "./parts.js";

const TONES = { ok: "good", cancelled: "plain", rejected: "warn" };
const CALLS = {
  withheld: ["plain", "never left"],
  delivered: ["warn", "may have run"],
  answered: ["good", "answered"],
};

const toneOf = (result) => TONES[result] ?? "bad";
const joined = (parts) => parts.filter(Boolean).join(" · ");

/** How a request ended, and why. */
export function outcome({ outcome, error, cancelled_by }) {
  const cause = cancelled_by ? `by ${cancelled_by}` : error;
  const word = outcome === "rejected" ? "refused" : outcome;
  return h("span", badge(toneOf(outcome), word), cause && muted(` ${cause}`));
}

export function costOf({ usd, attempts }) {
  if (!attempts.some(({ usage }) => usage)) return NOTHING;
  return cost({ usd, unpriced: attempts.some(({ unpriced }) => unpriced) });
}

export const tokens = ({ input, cache_read, cache_write, output }) =>
  `${count(input + cache_read + cache_write)} in, ${count(output)} out`;

/** A line of a session's turns. It links to the request's page if history has one. */
export function turn(it, { linked }) {
  const time = h("time", moment(it.started_at));
  const details = [
    it.model,
    duration(it.duration),
    it.time_to_first_token != null && `first token ${duration(it.time_to_first_token)}`,
    it.usage && tokens(it.usage),
    it.usd > 0 && costOf(it),
  ];
  return h(
    "li.turn",
    { key: it.id },
    linked ? requestLink(it.id, time) : muted(time),
    h(
      "div",
      h(
        "header",
        outcome(it),
        it.routing && it.routing !== "primary" && badge("info", it.routing),
        muted(joined(details)),
      ),
      attempts(it),
      it.tool_calls.length > 0 && h("ul.calls", it.tool_calls.map((each) => h("li", call(each)))),
      it.partial_text != null && partial(it.partial_text),
    ),
  );
}

/** `whole` adds a scale, and all that is known of each attempt. */
export function attempts(turn, { whole = false } = {}) {
  const share = (seconds) => `${Math.min(100, (100 * seconds) / (turn.duration || 1))}%`;
  const attempt = (it) => {
    const after = Math.max(0, it.started_at - turn.started_at);
    const details = [
      `began at ${duration(after)}`,
      it.model,
      it.status && `HTTP ${it.status}`,
      it.sent === false && "never sent",
      it.usage && `${tokens(it.usage)} · ${cost(it)}`,
      it.provider_id && `provider’s id ${it.provider_id}`,
    ];
    return h(
      `div.attempt.${toneOf(it.result)}`,
      h("span", it.target),
      h("span.track", { "--from": share(after), "--length": share(it.duration) }),
      muted(`${it.result} · ${duration(it.duration)}`),
      it.error && h("p", it.error),
      whole && h("small.muted", joined(details)),
    );
  };
  const scale = h("footer.muted", h("span", "0"), h("span", duration(turn.duration)));
  return [whole && h("div.attempt", scale), turn.attempts.map(attempt)];
}

/** Calls from history, with the arguments that were kept. A report's also tell when and whose. */
export function calls(list) {
  const decision = (search) => h("a", { href: address("audit", { search }) }, "see the decision");
  const line = (it) =>
    h(
      `li.${CALLS[it.status][0]}`,
      it.at && requestLink(it.request, h("time", moment(it.at))),
      h(
        "div",
        h(
          "p",
          call(it),
          it.session && [muted(" in "), sessionLink(it.session)],
          it.approval && [muted(" · "), decision(it.approval)],
        ),
        it.arguments != null && h("pre.command", it.arguments),
      ),
    );
  return h("ol.card.activity.trail", list.map(line));
}

const partial = (text) =>
  h("figure", h("figcaption.muted", "What the client had received"), h("pre", text));

const call = ({ name, status }) => [h("code", name), " ", badge(...CALLS[status])];
