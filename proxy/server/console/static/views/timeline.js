// Traffic, failures and spend over a period, one above the other on the same scale of time.

import { h } from "../lib/dom.js";
import { cost, count, duration, minute, moment, percent } from "../lib/format.js";
import { address } from "../lib/places.js";
import { knownEnd } from "./outages.js";
import { muted } from "./parts.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const SERIES = [
  { title: "Requests", tone: "info", of: (it) => it.requests },
  { title: "Failed", tone: "bad", of: (it) => it.failures, query: { ended: "failed" } },
  { title: "Refused", tone: "warn", of: (it) => it.refusals, query: { ended: "refused" } },
  { title: "Rescued", tone: "plain", of: (it) => it.rescues, query: { routing: "rescued" } },
  { title: "Spend", tone: "good", of: (it) => it.usd ?? 0, told: cost },
];

export function timeline({ since, until, step, points, total }, outages) {
  const [first, length] = [points[0].at, points.length * step];
  const share = (time) => 100 * Math.min(1, Math.max(0, (time - first) / length));
  const bands = outages.map((it) => {
    const [from, to] = [it.started_at, knownEnd(it)].map(share);
    return h("span.band", { "--from": `${from}%`, "--length": `${to - from}%` });
  });

  const row = ({ title, tone, of, query, told = (it) => count(of(it)) }) => {
    const peak = points.reduce((most, it) => (of(it) > of(most) ? it : most));
    const link = (since, until) => address("requests", { ...query, since, until });
    // The total's link is the keyboard's way to these requests.
    const bar = (it) =>
      h("a", {
        href: link(it.at, it.at + step),
        tabindex: -1,
        title: `${moment(it.at)}: ${told(it)}`,
        "--share": of(it) ? `max(2px, ${(100 * of(it)) / of(peak)}%)` : "0",
      });
    return h(
      `div.series.${tone}`,
      { role: "group", "aria-label": title },
      h(
        "a.total",
        { href: link(since, until) },
        muted(title),
        h("strong", told(total)),
        h("small.muted", query ? percent(of(total), total.requests) : `peak ${told(peak)}`),
      ),
      h("div.bars", { "aria-hidden": "true" }, bands, points.map(bar)),
    );
  };
  const shaded = outages.length > 0 && " Outages are shaded.";
  return h(
    "div.card.over-time",
    SERIES.map(row),
    h("footer.muted", TICKS.map((part) => h("span", minute(first + part * length)))),
    h("small.muted", `Each bar is ${duration(step)}.`, shaded),
  );
}
