// The dialogs that make and change a client, and make a key.

import { now, path, post, send } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { address } from "../lib/places.js";

export const LIMITS = {
  requests_per_minute: "Requests a minute",
  tokens_per_minute: "Tokens a minute",
  concurrent: "At once",
};
const PERIODS = ["day", "week", "month"].map((it) => [it, `a ${it}`]);
const LIFETIMES = [["", "never"], ...[1, 7, 30, 90, 365].map((it) => [String(it), `in ${it} d`])];

const dialog = () => document.getElementById("question");
const field = (label, name, props) => h("label", label, h("input", { name, ...props }));
const amount = (label, name, value, step = 1) =>
  field(label, name, { type: "number", min: 0, step, value, placeholder: "no limit" });
const menu = (label, name, value, options) =>
  h(
    "label",
    label,
    h("select", { name, value }, options.map(([value, text]) => h("option", { value }, text))),
  );

/** With no `client`, it makes one. */
export function editClient(app, client) {
  const { name, routes, limits = {}, budget, session_budget } = client ?? {};
  const listed = routes?.join(", ") ?? "";
  const fields = [
    !client && field("Name", "name", { required: true, maxlength: 128 }),
    field("Routes, with commas between", "routes", { value: listed, placeholder: "all" }),
    Object.entries(LIMITS).map(([key, label]) => amount(label, key, limits[key])),
    amount("Dollars a session", "session_usd", session_budget?.usd, "any"),
    amount("Budget in dollars", "usd", budget?.usd, "any"),
    menu("Period", "per", budget?.per ?? "month", PERIODS),
  ];
  ask(app, client ? `Edit ${name}` : "New client", fields, "Save", async (typed) => {
    const number = (key) => (typed[key] === "" ? null : Number(typed[key]));
    const settings = {
      limits: Object.fromEntries(Object.keys(LIMITS).map((key) => [key, number(key)])),
      budget: typed.usd ? { usd: number("usd"), per: typed.per } : null,
      session_budget: typed.session_usd ? { usd: number("session_usd") } : null,
    };
    if (typed.routes !== listed) {
      settings.routes = typed.routes.trim() ? typed.routes.split(",").map((it) => it.trim()) : null;
    }
    if (client) {
      await send(path`clients/${name}`, { method: "PATCH", body: JSON.stringify(settings) });
    } else {
      const made = await post("clients", { name: typed.name.trim(), ...settings });
      location.hash = address("client", { id: made.name });
    }
    dialog().close();
    return "Saved.";
  });
}

export function makeKey(app, name) {
  const fields = menu("Expires", "days", "", LIFETIMES);
  ask(app, `New key for ${name}`, fields, "Make key", async ({ days }) => {
    const expires_at = days ? now() + days * 86_400 : null;
    const { id, key } = await post(path`clients/${name}/keys`, { expires_at });
    show("Copy the key now", [
      h("p", "Only its hash is stored, so it cannot be shown again."),
      h("code.secret", key),
      h("div.actions", h("button.primary", { onclick: () => dialog().close() }, "Done")),
    ]);
    return `Made key ${id}.`;
  });
}

/** A refusal is shown in the form, which keeps what was typed. */
function ask(app, title, fields, verb, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    const form = event.target;
    app.act(() =>
      submit(Object.fromEntries(new FormData(form))).catch((error) => {
        patch(form.querySelector("[role=alert]"), h("p", error.message).children);
        throw error;
      }),
    );
  };
  const back = h("button", { type: "button", onclick: () => dialog().close() }, "Go back");
  const buttons = h("div.actions", back, h("button.primary", verb));
  show(title, [h("form.fields", { onsubmit }, fields, h("p", { role: "alert" }), buttons)]);
}

function show(title, content) {
  patch(dialog(), []); // So that nothing typed in an earlier form is left.
  patch(dialog(), [h("h2", { id: "question-title" }, title), ...content]);
  dialog().onclose = () => dialog().open || patch(dialog(), []); // A key must not stay in the page.
  if (!dialog().open) dialog().showModal();
}
