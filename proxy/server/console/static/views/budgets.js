// Each client against its budget, and the button that stops it.

import { get, path, post, unless } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { cost, dollars, percent, until } from "../lib/format.js";
import { address } from "../lib/places.js";
import { badge, empty, meter, muted } from "./parts.js";

const NEARLY_SPENT = 0.8;
const MOST_CARDS = 48;

/** `rows` has what each client spent in the chosen period. Of many, the top spenders come first. */
export async function loadBudgets(rows, signal) {
  const { data, next } = await get("clients", { limit: MOST_CARDS }, signal);
  if (!next) return { clients: data, more: false };
  const top = rows.filter((it) => it.client).toSorted((one, other) => other.usd - one.usd);
  const show = ({ client }) =>
    get(path`clients/${client}`, {}, signal).catch(unless("client_not_found"));
  const found = (await Promise.all(top.slice(0, MOST_CARDS).map(show))).filter(Boolean);
  const others = data.filter(({ name }) => !found.some((it) => it.name === name));
  return { clients: [...found, ...others].slice(0, MOST_CARDS), more: true };
}

export function budgets({ clients, more }, rows, app) {
  if (!clients.length) {
    return empty("No clients", "Give each team a key and a budget under ", link("Clients"), ".");
  }
  const card = (client) =>
    h(
      "article.card.panel.budget",
      { key: client.name, "aria-label": `Client ${client.name}` },
      h(
        "header",
        h("h3", client.name),
        client.stopped && badge("bad", "stopped"),
        app.may("admin") && stopOrResume(client, app),
      ),
      client.budget ? spending(client.budget) : unbudgeted(client, rows),
    );
  return [
    h("div.panels", clients.map(card)),
    more && h("p.muted", "Those that spent the most come first. ", link("See all clients"), "."),
  ];
}

const link = (text) => h("a", { href: address("clients") }, text);

const unbudgeted = ({ name }, rows) => [
  h("p", h("strong", cost(rows.find((it) => it.client === name) ?? {})), muted(" in this period")),
  muted("No budget"),
];

/** A session's budget has no period. */
export function spending({ usd, per, spent, resets_at }) {
  const tone = spent >= usd ? "bad" : spent >= usd * NEARLY_SPENT ? "warn" : "info";
  const resets = per && `, resets ${until(resets_at)}`;
  return [
    h("p", h("strong", dollars(spent)), muted(` of ${dollars(usd)}`, per && ` a ${per}`)),
    meter(tone, usd ? spent / usd : 1, "Budget spent"),
    muted(spent >= usd ? "Spent" : `${percent(spent, usd)} spent`, resets),
  ];
}

export function stopOrResume({ name, stopped }, app) {
  const run = (action, done) =>
    app.act(() => post(path`clients/${name}/${action}`).then(() => `${name} is ${done}.`));
  const askToStop = async () => {
    const detail = "All its requests end now, and new ones are refused until you resume it.";
    if (await confirmed({ title: `Stop ${name}?`, detail, verb: "Stop client" })) {
      run("stop", "stopped");
    }
  };
  const onclick = stopped ? () => run("resume", "resumed") : askToStop;
  return h("button.quiet", { onclick }, stopped ? "Resume" : "Stop");
}
