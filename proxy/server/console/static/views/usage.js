// What was spent in a period, grouped as the operator chooses.

import { all, get, now, unless } from "../lib/api.js";
import { download } from "../lib/csv.js";
import { h } from "../lib/dom.js";
import { NOTHING, cost, count, day } from "../lib/format.js";
import { budgets, loadBudgets } from "./budgets.js";
import { choice } from "./filters.js";
import { empty, heading, muted, noHistory, section, table } from "./parts.js";

const DAY_MS = 86_400_000;
const MOST_ROWS = 200;
const USUAL_GROUPS = "client,route,target";
const PERIODS = [
  ["1", "Today"],
  ["7", "Last 7 days"],
  ["", "Last 30 days"],
  ["month", "This month"],
  ["last-month", "Last month"],
];
const GROUPINGS = [
  ["", "By client and target"],
  ["client", "By client"],
  ["client,model", "By client and model"],
  ["model", "By model"],
  ["tag", "By tag"],
  ["day,client", "By day and client"],
];
const COUNTS = {
  requests: "Requests",
  input: "Input",
  output: "Output",
  cache_read: "Cache read",
  cache_write: "Cache write",
};

export const usage = {
  title: "Usage",
  section: "usage",
  every: 10_000,

  async load(query, signal) {
    const [days, by] = [daysOf(query.days), query.by ?? USUAL_GROUPS];
    const period = { since: days[0], until: days.at(-1) };
    const first = (by) => get("usage", { ...period, by, limit: 1000 }, signal);
    const [byDay, byClient, grouped] = await Promise.all([
      first("day"),
      all("usage", { ...period, by: "client" }, signal),
      first(by).catch(unless("history_off")),
    ]);
    if (grouped?.next) {
      grouped.data.push(...(await all("usage", { ...period, by, cursor: grouped.next }, signal)));
    }
    const clients = await loadBudgets(byClient, signal);
    return { clients, byDay, byClient, grouped, days, groups: by.split(",") };
  },

  draw: (data, app) => [
    heading(
      "Usage",
      "Tokens and dollars. Days are in UTC.",
      h(
        "div.actions",
        choice("Period", "days", app.query.days, PERIODS),
        choice("Group", "by", app.query.by, GROUPINGS),
      ),
    ),
    section(
      "Spending",
      data.byDay.data.length
        ? [daily(data), data.grouped ? breakdown(data) : noHistory("models and tags are not known")]
        : empty("Nothing used in this period", "Tokens are counted as each request ends."),
    ),
    section("Budgets", budgets(data.clients, data.byClient, app)),
  ],
};

function daysOf(period) {
  const today = new Date(now() * 1000);
  const [year, month, date] = [today.getUTCFullYear(), today.getUTCMonth(), today.getUTCDate()];
  const last = Date.UTC(year, month, period === "last-month" ? 0 : date);
  const length = period?.endsWith("month")
    ? new Date(last).getUTCDate()
    : ({ 1: 1, 7: 7 }[period] ?? 30);
  const before = (days) => new Date(last - days * DAY_MS).toISOString().slice(0, 10);
  return Array.from({ length }, (_, index) => before(length - 1 - index));
}

function daily({ byDay: { data, total }, days }) {
  const peak = Math.max(...data.map(({ usd }) => usd)) || 1;
  const bar = (date) => {
    const row = data.find((it) => it.day === date) ?? { usd: 0 };
    return h("i", { title: `${day(date)}: ${cost(row)}`, "--share": `${(100 * row.usd) / peak}%` });
  };
  return h(
    "div.card.daily",
    { key: "daily" },
    h("p", h("strong", cost(total)), muted(days.length > 1 ? ` in ${days.length} days` : " today")),
    days.length > 1 && [
      h("div", { role: "img", "aria-label": "Cost by day" }, days.map(bar)),
      h("footer.muted", h("span", day(days[0])), h("span", day(days.at(-1)))),
    ],
  );
}

function breakdown({ grouped: { data, total }, byDay, days, groups }) {
  const rows = groups[0] === "day" ? data : data.toSorted((one, other) => other.usd - one.usd);
  const key = (name, index) => ({
    title: name[0].toUpperCase() + name.slice(1),
    cell: (row) => {
      if (row === total) return !index && "Total";
      return h(index ? "span" : "strong", row[name] ?? NOTHING);
    },
  });
  const figure = ([name, title]) => ({ title, numeric: true, cell: (row) => count(row[name]) });
  const columns = [...groups.map(key), ...Object.entries(COUNTS).map(figure)];
  columns.push({ title: "Cost", numeric: true, cell: cost });
  const fields = [...groups, ...Object.keys(COUNTS), "usd", "unpriced"];
  const onclick = () => download(`backstay-usage-${days[0]}-${days.at(-1)}.csv`, fields, rows);
  const notes = [
    rows.length > MOST_ROWS && `Only the CSV has all ${count(rows.length)} rows.`,
    groups.includes("tag") && "A request counts under each of its tags, and once in the total.",
    total.requests < 0.99 * byDay.total.requests && "History has only a part of this period.",
  ];
  const keyOf = (row) => JSON.stringify(groups.map((name) => row[name]));
  return [
    table(columns, rows.slice(0, MOST_ROWS), keyOf, total),
    h(
      "div.heading",
      muted(notes.filter(Boolean).join(" ")),
      h("button", { onclick }, "Download CSV"),
    ),
  ];
}
