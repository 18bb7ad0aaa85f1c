// The pieces that views share. A tone is "good", "warn", "bad", "info" or "plain".

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { address } from "../lib/places.js";

const STATE_TONES = { idle: "plain", running: "good", waiting: "warn", stopped: "bad" };

export const badge = (tone, ...text) => h(`span.badge.${tone}`, text);
export const stateBadge = (state) => badge(STATE_TONES[state], state);
export const muted = (...text) => h("span.muted", text);

export const heading = (title, detail, ...aside) =>
  h("header.heading", h("div", h("h1", title), h("p.muted", detail)), aside);

export const section = (title, ...content) =>
  h("section", { key: title, "aria-label": title }, h("h2", title), content);

export const empty = (title, ...advice) => h("div.card.empty", h("strong", title), h("p", advice));

export const sessionLink = (id) =>
  id == null ? muted("no session") : h("a.id", { href: address("session", { id }) }, id);

export const requestLink = (id, text) => h("a", { href: address("request", { id }) }, text);

export const noHistory = (consequence) =>
  empty("No history is kept", `So ${consequence}. See `, h("code", "history"), " in the config.");

/** `{ label: value }`, less those with no value. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value != null);
  return h("dl.facts", known.map(([label, value]) => h("div", h("dt", label), h("dd", value))));
}

export function meter(tone, share, label) {
  const filled = Math.round(100 * Math.min(1, Math.max(0, share)));
  const props = { role: "meter", "aria-label": label, "aria-valuenow": filled };
  return h(`div.meter.${tone}`, { ...props, "--filled": `${filled}%` });
}

/** How far a session has come toward a pin. */
export function pips(rescues, threshold) {
  const shown = Array.from({ length: Math.min(threshold, 10) }, (_, index) => index < rescues);
  return h(
    "span.pips",
    h("span", { "aria-hidden": "true" }, shown.map((lit) => h(lit ? "i.lit" : "i"))),
    `${rescues} of ${threshold} rescues`,
  );
}

/** `figure` is a number, or text. */
export function tile(label, figure, detail, { tone, href } = {}) {
  return h(
    `${href ? "a" : "div"}.card.tile.${(figure && tone) || "plain"}`,
    { href },
    h("span", label),
    h("strong", typeof figure === "string" ? figure : count(figure)),
    h("small", detail),
  );
}

/** `columns` is a list of `{ title, cell(row), numeric }`. On a phone, each row becomes a card. */
export function table(columns, rows, keyOf, total) {
  const align = (column) => (column.numeric ? ".numeric" : "");
  const head = columns.map((it) => h(`th${align(it)}`, { scope: "col" }, it.title));
  const cells = (row) =>
    columns.map((it) => h(`td${align(it)}`, { "data-title": it.title }, it.cell(row)));
  return h(
    "div.card.table",
    h(
      "table",
      h("thead", h("tr", head)),
      h("tbody", rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)))),
      total && h("tfoot", h("tr", cells(total))),
    ),
  );
}
