// The controls that narrow a list. Each sets one value of the view's query.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { address, here, refine } from "../lib/places.js";
import { empty } from "./parts.js";

const TYPING_MS = 250;

export const PERIODS = [
  ["1h", "Last hour"],
  ["12h", "Last 12 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];

let typing;

export const filters = (...controls) =>
  h("div.filters", { key: "filters", role: "search" }, controls);

/** `options` is a list of `[value, text]`. A value that a link brought is added to them. */
export function choice(label, name, value = "", options) {
  const onchange = (event) => refine({ [name]: event.target.value, cursor: "" });
  const all = options.some(([it]) => it === value) ? options : [...options, [value, value]];
  return h(
    "select",
    { key: name, "aria-label": label, value, onchange },
    all.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

/** A choice among things with a `name`, if there are any. */
export function named(label, name, value, things) {
  const options = [["", `Any ${name}`], ...things.map(({ name }) => [name, name])];
  return things.length > 0 && choice(label, name, value, options);
}

/** As many as a menu can hold. Each client's own page links to its requests. */
export const clientChoices = async (signal) => (await get("clients", { limit: 200 }, signal)).data;

/** A link may bring exact times, which then stand in for the menu. */
export function period({ since, until }) {
  if (!until) return choice("Period", "since", since, [["", "Any time"], ...PERIODS]);
  const told = (time) => (Number(time) ? moment(Number(time)) : (time ?? "the start"));
  return chip(`${told(since)} to ${told(until)}`, { since: "", until: "" });
}

/** A filter that a link brought, and that can only be taken off. */
export function chip(text, without) {
  const { view, query } = here();
  const href = address(view, { ...query, ...without, cursor: "" });
  return h("a.chip", { key: text, href, title: "Remove this filter" }, text, " ×");
}

export function searchField(placeholder, value = "") {
  const { view } = here();
  const oninput = ({ target }) => {
    const search = () => here().view === view && refine({ search: target.value, cursor: "" });
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  };
  const field = { key: "search", type: "search", "aria-label": "Search" };
  return h("input", { ...field, placeholder, value, oninput });
}

export function pages(next) {
  const { view, query } = here();
  const link = (cursor, text) => h("a", { href: address(view, { ...query, cursor }) }, text);
  const links = [query.cursor && link("", "← First page"), next && link(next, "Next page →")];
  return h("nav.pages", { "aria-label": "Pages" }, links);
}

/** For an empty list: `otherwise` if no filter is to blame. */
export function noMatch(noun, otherwise) {
  const { view, query } = here();
  if (!Object.keys(query).length) return otherwise;
  return empty(`No ${noun} matches`, h("a", { href: address(view) }, "Clear the filters"));
}
