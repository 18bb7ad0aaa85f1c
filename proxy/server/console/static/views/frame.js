// What surrounds every view: the way to the others, who is signed in, and any trouble.

import { h } from "../lib/dom.js";
import { address } from "../lib/places.js";
import { otherTheme, switchTheme } from "../lib/theme.js";
import { badge, empty, muted } from "./parts.js";

const SECTIONS = {
  overview: "Overview",
  approvals: "Approvals",
  sessions: "Sessions",
  requests: "Requests",
  audit: "Audit",
  usage: "Usage",
  clients: "Clients",
  fleet: "Fleet",
};

export const brand = () =>
  h("span.brand", h("img", { src: "console/logo.svg", alt: "" }), "backstay");

export function frame(app, content, error) {
  const looks = [!app.online && "stale", content && app.outdated && "outdated", error && "failed"];
  const main = { key: app.view.title, tabindex: -1, class: looks.filter(Boolean).join(" ") };
  return [
    h("header.bar", brand(), navigation(app), account(app)),
    h("div.trouble", { role: "alert" }, trouble(app, content && error)),
    h("main", main, content, (!content || (app.outdated && error)) && placeholder(error)),
  ];
}

function navigation(app) {
  const link = ([section, title]) =>
    h(
      "a",
      { href: address(section), "aria-current": section === app.view.section && "page" },
      title,
      section === "approvals" && app.pending?.length > 0 && h("span.count", app.pending.length),
    );
  return h("nav", { "aria-label": "Views" }, Object.entries(SECTIONS).map(link));
}

function account(app) {
  const { name, role } = app.operator;
  const retheme = () => {
    switchTheme();
    app.draw();
  };
  const label = `Switch to the ${otherTheme()} theme`;
  return h(
    "div.account",
    app.online ? badge("good", "Live") : badge("bad", "Offline"),
    h("span.operator", { title: name }, name.replace(/^oidc:/, ""), name !== role && muted(` · ${role}`)),
    h("button.quiet.theme", { onclick: retheme, "aria-label": label, title: label }),
    h("button.quiet", { onclick: () => app.signOut() }, "Sign out"),
  );
}

function trouble(app, error) {
  const problem = app.online ? error?.message : "Lost the proxy. Reconnecting…";
  return problem && h("p", `${problem} What you see may be out of date.`);
}

function placeholder(error) {
  if (!error) return h("p.placeholder.loading.muted", "Loading…");
  const missing = error.code === "history_off" ? "This page needs history" : "Not found";
  const title = error.status === 404 ? missing : "This view cannot be loaded";
  return h("div.placeholder", empty(title, error.message));
}
