// One request on a session's timeline, with a bar for each attempt.

import { h } from "../lib/dom.js";
import { clock, count, duration } from "../lib/format.js";
import { badge, muted } from "./parts.js";

const TONES = { ok: "good", cancelled: "plain", rejected: "warn" };
const CALLS = {
  withheld: ["plain", "never left"],
  delivered: ["warn", "may have run"],
  answered: ["good", "answered"],
};

const toneOf = (result) => TONES[result] ?? "bad";

/** How a request ended, and why. */
export function outcome({ outcome, error, cancelled_by }) {
  const cause = error ?? (cancelled_by && `by ${cancelled_by}`);
  const word = outcome === "rejected" ? "refused" : outcome;
  return h("span", badge(toneOf(outcome), word), cause && muted(` ${cause}`));
}

export function turn(it) {
  const rerouted = it.routing && it.routing !== "primary";
  return h(
    "li.turn",
    { key: it.id },
    h("time", { title: new Date(it.started_at * 1000).toString() }, clock(it.started_at)),
    h(
      "div",
      h(
        "header",
        badge(toneOf(it.outcome), it.outcome),
        rerouted && badge("info", it.routing),
        it.error && h("code", it.error),
        muted(details(it).filter(Boolean).join(" · ")),
      ),
      it.attempts.map((each) => attempt(each, it)),
      it.tool_calls.length > 0 && h("ul.calls", it.tool_calls.map(call)),
      it.partial_text != null && partial(it.partial_text),
    ),
  );
}

function details({ model, usage, cancelled_by, time_to_first_token, duration: took }) {
  const read = usage && usage.input + usage.cache_read + usage.cache_write;
  return [
    cancelled_by && `by ${cancelled_by}`,
    model,
    duration(took),
    time_to_first_token != null && `first token ${duration(time_to_first_token)}`,
    usage && `${count(read)} in, ${count(usage.output)} out`,
  ];
}

function attempt({ target, result, started_at, duration: took, error }, turn) {
  const share = (seconds) => `${Math.min(100, (100 * seconds) / (turn.duration || 1))}%`;
  const place = { "--from": share(started_at - turn.started_at), "--length": share(took) };
  return h(
    `div.attempt.${toneOf(result)}`,
    h("span", target),
    h("span.track", place),
    muted(`${result} · ${duration(took)}`),
    error && h("p", error),
  );
}

const partial = (text) =>
  h("figure", h("figcaption.muted", "What the client had received"), h("pre", text));

function call({ name, status }) {
  const [tone, meaning] = CALLS[status];
  return h("li", h("code", name), " ", badge(tone, meaning));
}
