// What earlier decisions still allow.

import { path, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { empty, muted, sessionLink, table } from "./parts.js";

// A call that matches one of these is granted only as its exact text.
const UNSEEN_CODE = ["unreadable", "downloaded-code"];

function allowed({ scope, rules, command }) {
  const granted = scope === "session" ? rules.filter((rule) => !UNSEEN_CODE.includes(rule)) : [];
  return [
    granted.length > 0 && h("div", `Calls held by ${granted.join(", ")}`),
    granted.length < rules.length && h("code.command", command),
  ];
}

const COLUMNS = [
  { title: "Allows", cell: allowed },
  { title: "Tool", cell: ({ tool }) => tool },
  {
    title: "For",
    cell: ({ scope, session, client }) =>
      scope === "session" ? sessionLink(session) : (client ?? "every caller"),
  },
  { title: "Granted", cell: (it) => h("span", ago(it.created_at), muted(` by ${it.decided_by}`)) },
];

export function grants(granted, app) {
  if (!granted.length) {
    return empty("No grants", "Allowing a call for a session, or always, leaves a grant here.");
  }
  const revoke = async ({ id }) => {
    await remove(path`grants/${id}`);
    return "Revoked.";
  };
  const button = (grant) => h("button", { onclick: () => app.act(() => revoke(grant)) }, "Revoke");
  const action = app.may("admin") ? [{ title: "", numeric: true, cell: button }] : [];
  return table([...COLUMNS, ...action], granted, ({ id }) => id);
}
