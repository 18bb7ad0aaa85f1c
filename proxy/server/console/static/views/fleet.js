// The providers, which can be taken out for maintenance, and the replicas.

import { all, path, post, unless } from "../lib/api.js";
import { confirmed } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { NOTHING, ago, count, plural } from "../lib/format.js";
import { badge, empty, heading, muted, section, table } from "./parts.js";

const TONES = { ready: "good", degraded: "warn", draining: "warn", silent: "bad", unknown: "plain" };

export const fleet = {
  title: "Fleet",
  section: "fleet",

  async load(_, signal) {
    const [providers, replicas] = await Promise.all([
      all("providers", {}, signal),
      all("replicas", {}, signal).catch(unless("store_unavailable")),
    ]);
    return { providers, replicas };
  },

  draw: ({ providers, replicas }, app) => [
    heading(
      "Fleet",
      "A change here reaches every replica.",
      app.may("admin") && h("button", { onclick: () => reload(app) }, "Reload all"),
    ),
    section("Providers", providerTable(providers, app)),
    section(
      "Replicas",
      replicas ? replicaTable(replicas) : empty("The store is down", "Replicas are listed in it."),
    ),
  ],
};

const nameOf = ({ id, host, pid }) => (host ? `${host} (pid ${pid})` : id);

function providerTable(providers, app) {
  const columns = [
    { title: "Provider", cell: ({ name }) => name },
    { title: "State", cell: state },
    { title: "Routes", cell: routes },
    { title: "Limits a minute", cell: limits },
    { title: "In flight here", numeric: true, cell: (it) => count(it.in_flight) },
  ];
  const button = (provider) => {
    const [verb, onclick] = provider.disabled ? ["Enable", enable] : ["Disable", disable];
    const label = `${verb} ${provider.name}`;
    return h("button", { onclick: () => onclick(provider, app), "aria-label": label }, verb);
  };
  if (app.may("admin")) columns.push({ title: "", numeric: true, cell: button });
  return table(columns, providers, ({ name }) => name);
}

const state = ({ disabled }) =>
  disabled
    ? h("span", badge("warn", "Disabled"), muted(` ${ago(disabled.since)} by ${disabled.by}`))
    : badge("good", "Enabled");

const routes = ({ routes, stranded_routes }) =>
  routes.map((name) =>
    h("div", name, stranded_routes.includes(name) && [" ", badge("bad", "No enabled target")]),
  );

const limits = ({ requests_per_minute: requests, tokens_per_minute: tokens }) =>
  [requests && plural(requests, "request"), tokens && plural(tokens, "token")]
    .filter(Boolean)
    .join(", ") || NOTHING;

async function disable({ name, sole_routes }, app) {
  const refusing = sole_routes.map((it) => ` Route ${it} has no other, and will refuse requests.`);
  const detail = `It gets no new request, and those in flight finish.${refusing.join("")}`;
  if (!(await confirmed({ title: `Disable ${name}?`, detail, verb: "Disable" }))) return;
  app.act(async () => {
    await post(path`providers/${name}/disable`);
    return `Disabled ${name}.`;
  });
}

const enable = ({ name }, app) =>
  app.act(async () => {
    await post(path`providers/${name}/enable`);
    return `Enabled ${name}.`;
  });

function replicaTable(replicas) {
  const heard = replicas.filter(({ health }) => health !== "silent");
  const compared = (values, value, shown) =>
    h("span", shown, new Set(values).size > 1 && values.includes(value) && [" ", differs()]);
  const versions = heard.map((it) => it.version);
  const digests = heard.map((it) => it.config_digest).filter(Boolean);
  const columns = [
    { title: "Replica", cell: nameOf },
    { title: "Health", cell: ({ health }) => badge(TONES[health], health) },
    { title: "Version", cell: (it) => compared(versions, it.version, it.version ?? "earlier") },
    {
      title: "Config",
      cell: ({ config_digest: it }) => compared(digests, it, it ? h("code", it) : NOTHING),
    },
    { title: "Started", cell: (it) => (it.started_at ? ago(it.started_at) : NOTHING) },
  ];
  return table(columns, replicas, ({ id }) => id);
}

const differs = () => badge("warn", "Differs");

async function reload(app) {
  const detail = "Each reads its own config file again. Requests in flight are not disturbed.";
  if (!(await confirmed({ title: "Reload every replica?", detail, verb: "Reload" }))) return;
  app.act(async () => {
    const { replicas, need_restart } = await post("reload", { fleet: true });
    const failed = replicas.filter(({ result }) => result !== "reloaded");
    const words = [
      `Reloaded ${replicas.length - failed.length} of ${plural(replicas.length, "replica")}.`,
      ...failed.map(({ replica, error }) => `${nameOf(replica)}: ${error}`),
      ...(need_restart.length ? [`These need a restart: ${need_restart.join(", ")}.`] : []),
    ];
    return words.length > 1 ? { warning: words.join(" ") } : words[0];
  });
}
