// What each client has spent, against its budget.

import { all, now, path, post } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { NOTHING, count, day, dollars, percent, sum, until } from "../lib/format.js";
import { badge, choice, empty, heading, meter, muted, section, table } from "./parts.js";

const NEARLY_SPENT = 0.9;
const PERIODS = [
  ["1", "Today"],
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
];
const COUNTS = {
  requests: "Requests",
  input: "Input",
  output: "Output",
  cache_read: "Cache read",
  cache_write: "Cache write",
};
const COLUMNS = [
  { title: "Client", cell: ({ client }) => h("strong", client || NOTHING) },
  { title: "Route", cell: ({ route }) => route },
  { title: "Target", cell: ({ target }) => target },
  ...Object.entries(COUNTS).map(([name, title]) => ({
    title,
    numeric: true,
    cell: (row) => count(row[name]),
  })),
  { title: "Cost", numeric: true, cell: (row) => cost([row]) },
];

export const usage = {
  title: "Usage",
  section: "usage",
  every: 10_000,

  async load(query, signal) {
    const days = lastDays({ 1: 1, 7: 7 }[query.days] ?? 30);
    const loads = [all("clients", {}, signal), all("usage", { since: days[0] }, signal)];
    const [clients, rows] = await Promise.all(loads);
    return { clients, rows, days };
  },

  draw: ({ clients, rows, days }, app) => [
    heading(
      "Usage",
      "Tokens and dollars by client. Days are in UTC.",
      choice("Period", "days", app.query.days, PERIODS),
    ),
    section("Budgets", budgets(clients, rows, app)),
    section(
      "Spending",
      rows.length
        ? [daily(rows, days), table(COLUMNS, totals(rows), keyOf)]
        : empty("Nothing used in this period", "Tokens are counted as each request ends."),
    ),
  ],
};

const keyOf = ({ client, route, target }) => JSON.stringify([client, route, target]);

const known = (rows) => sum(rows, ({ usd }) => usd ?? 0);

function cost(rows) {
  const usd = known(rows);
  if (!rows.some(({ unpriced }) => unpriced)) return dollars(usd);
  return usd ? `${dollars(usd)} + unknown` : "unknown";
}

function lastDays(length) {
  const daysAgo = (days) => new Date((now() - days * 86_400) * 1000).toISOString().slice(0, 10);
  return Array.from({ length }, (_, index) => daysAgo(length - 1 - index));
}

function totals(rows) {
  const added = (group) =>
    [...Object.keys(COUNTS), "usd", "unpriced"].map((name) => [
      name,
      sum(group, (row) => row[name] ?? 0),
    ]);
  return [...Map.groupBy(rows, keyOf).values()]
    .map((group) => ({ ...group[0], ...Object.fromEntries(added(group)) }))
    .sort((one, other) => other.usd - one.usd);
}

function daily(rows, days) {
  const byDay = Map.groupBy(rows, (row) => row.day);
  const groups = days.map((date) => byDay.get(date) ?? []);
  const peak = Math.max(...groups.map(known)) || 1;
  const bar = (group, index) =>
    h("i", {
      title: `${day(days[index])}: ${cost(group)}`,
      "--share": `${(100 * known(group)) / peak}%`,
    });
  return h(
    "div.card.daily",
    { key: "daily" },
    h("p", h("strong", cost(rows)), muted(days.length > 1 ? ` in ${days.length} days` : " today")),
    days.length > 1 && [
      h("div", { role: "img", "aria-label": "Cost by day" }, groups.map(bar)),
      h("footer.muted", h("span", day(days[0])), h("span", day(days.at(-1)))),
    ],
  );
}

function budgets(clients, rows, app) {
  if (!clients.length) {
    const key = h("code", "clients");
    return empty("No clients", "Give each team a key and a budget under ", key, " in the config.");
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
      client.budget ? spending(client.budget) : unbudgeted(rows.filter((it) => it.client === client.name)),
    );
  return h("div.panels", clients.map(card));
}

const unbudgeted = (rows) => [
  h("p", h("strong", cost(rows)), muted(" in this period")),
  muted("No budget"),
];

function spending({ usd, per, spent, resets_at }) {
  const tone = spent >= usd ? "bad" : spent >= usd * NEARLY_SPENT ? "warn" : "info";
  return [
    h("p", h("strong", dollars(spent)), muted(` of ${dollars(usd)} a ${per}`)),
    meter(tone, usd ? spent / usd : 1, "Budget spent"),
    muted(spent >= usd ? "Spent" : `${percent(spent, usd)} spent`, `, resets ${until(resets_at)}`),
  ];
}

function stopOrResume({ name, stopped }, app) {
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
