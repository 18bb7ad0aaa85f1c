// Who may call: the clients, and one client with its keys.

import { all, get, path, remove } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { ago, count, dollars, NOTHING, plural, until } from "../lib/format.js";
import { address } from "../lib/places.js";
import { spending, stopOrResume } from "./budgets.js";
import { editClient, LIMITS, makeKey } from "./client-forms.js";
import { filters, noMatch, pages, searchField } from "./filters.js";
import { badge, empty, facts, heading, muted, section, table } from "./parts.js";

const routesOf = ({ routes }) => routes?.join(", ") ?? "all";
const limitsOf = ({ limits }) =>
  Object.entries(limits)
    .map(([name, most]) => `${count(most)} ${LIMITS[name].toLowerCase()}`)
    .join(", ");
const budgetOf = ({ budget }) =>
  budget && [dollars(budget.spent), muted(` of ${dollars(budget.usd)} a ${budget.per}`)];

const COLUMNS = [
  {
    title: "Client",
    cell: ({ name, stopped }) => [
      h("a.id", { href: address("client", { id: name }) }, name),
      stopped && [" ", badge("bad", "stopped")],
    ],
  },
  { title: "Made", cell: ({ source }) => (source === "file" ? "in the file" : "at run time") },
  { title: "Routes", cell: routesOf },
  { title: "Limits", cell: (it) => limitsOf(it) || NOTHING },
  { title: "Budget", cell: (it) => h("span", budgetOf(it) ?? NOTHING) },
  { title: "Keys", numeric: true, cell: ({ keys }) => count(keys) },
];

export const clients = {
  title: "Clients",
  section: "clients",
  every: 5000,

  load: (query, signal) => get("clients", query, signal),

  draw: (page, app) => [
    heading(
      "Clients",
      "Who may call, and how much they may use.",
      app.may("admin") && h("button.primary", { onclick: () => editClient(app) }, "New client"),
    ),
    filters(searchField("Name", app.query.search)),
    page.data.length
      ? table(COLUMNS, page.data, ({ name }) => name)
      : noMatch("client", empty("No clients", "Give each team its own key, limits and budget.")),
    pages(page.next),
  ],
};

export const client = {
  title: "Client",
  section: "clients",

  async load({ id = "" }, signal) {
    // Only an admin may list keys, and the browser logs a refused call as an error.
    const [it, { role }] = await Promise.all([
      get(path`clients/${id}`, {}, signal),
      get("whoami", {}, signal),
    ]);
    const listed = role === "admin" && it.source === "api";
    return { it, keys: listed ? await all(path`clients/${id}/keys`, {}, signal) : null };
  },

  draw: ({ it, keys }, app) => [
    heading(it.name, origin(it), app.may("admin") && actions(it, app)),
    h(
      "div.panels",
      h(
        "div.card.panel",
        it.stopped && badge("bad", "stopped"),
        facts({
          Routes: routesOf(it),
          Limits: limitsOf(it) || "none",
          "Each session": it.session_budget && dollars(it.session_budget.usd),
          "Working keys": count(it.keys),
        }),
        h("a", { href: address("requests", { client: it.name }) }, "Its requests"),
      ),
      h("div.card.panel.budget", it.budget ? spending(it.budget) : muted("No budget")),
    ),
    keys && section("Keys", keyTable(keys, app)),
  ],
};

function origin({ source, hides_stored }) {
  if (source === "api") return "Made at run time.";
  const hidden = " It hides one of this name that was made at run time, whose keys do not work.";
  return `In the config file, and changed there.${hides_stored ? hidden : ""}`;
}

function actions(it, app) {
  const askToDelete = async () => {
    const detail = "The keys made for it at run time are revoked, and their requests end now.";
    if (!(await confirmed({ title: `Delete ${it.name}?`, detail, verb: "Delete client" }))) return;
    location.hash = address("clients");
    app.act(() => remove(path`clients/${it.name}`).then(() => `Deleted ${it.name}.`));
  };
  const own = it.source === "api";
  return h(
    "div.actions",
    stopOrResume(it, app),
    own && h("button", { onclick: () => editClient(app, it) }, "Edit"),
    (own || it.hides_stored) &&
      h("button.danger", { onclick: askToDelete }, own ? "Delete" : "Delete the hidden one"),
    own && h("button.primary", { onclick: () => makeKey(app, it.name) }, "New key"),
  );
}

function keyTable(keys, app) {
  if (!keys.length) return empty("No keys", "It cannot call until it has one.");
  const askToRevoke = async ({ id, client }) => {
    const detail = "It stops working for good, and its requests end now.";
    if (!(await confirmed({ title: `Revoke key ${id}?`, detail, verb: "Revoke key" }))) return;
    app.act(async () => {
      const { cancelled } = await remove(path`clients/${client}/keys/${id}`);
      return cancelled ? `Revoked, and ended ${plural(cancelled, "request")}.` : "Revoked.";
    });
  };
  const expiry = ({ expired, expires_at }) =>
    expired ? badge("bad", "expired") : expires_at ? until(expires_at) : "never";
  const button = (key) => h("button", { onclick: () => askToRevoke(key) }, "Revoke");
  const columns = [
    { title: "Id", cell: ({ id }) => h("span.id", id) },
    { title: "Made", cell: (it) => h("span", ago(it.created_at), muted(` by ${it.created_by}`)) },
    { title: "Expires", cell: expiry },
    { title: "Last used", cell: (it) => (it.last_used_at ? ago(it.last_used_at) : "never") },
    { title: "", numeric: true, cell: button },
  ];
  return table(columns, keys, ({ id }) => id);
}
