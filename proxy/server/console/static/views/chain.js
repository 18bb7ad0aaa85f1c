// One route, drawn as its chain of targets.

import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count, duration, percent, plural, sum, until } from "../lib/format.js";
import { badge, facts, muted } from "./parts.js";

const RECENT_SECONDS = 300;
const FAILING_SHARE = 0.1;
const TONES = { Down: "bad", Failing: "warn", Healthy: "good" };
const CHART = { step: 10, bar: 7, height: 40 };

export const linksOf = (route) => route.steps.flat();

export function chain(route, pinned) {
  const { requests, rescues, failed } = route.traffic;
  const totals = [plural(requests, "request"), plural(rescues, "rescue")];
  totals.push(`${count(failed)} failed`, `${count(pinned)} pinned`);
  // One scale for the whole route, so that traffic can be seen to move along it.
  const steps = linksOf(route).flatMap((link) => link.traffic.history);
  const peak = Math.max(1, ...steps.map(({ ok, failed }) => ok + failed));
  const step = (links, index) =>
    h(
      "li",
      h("span.rank", index ? `Fallback ${index}` : "Primary", links.length > 1 && " · pool"),
      links.map((link) => target(link, peak)),
    );
  return h(
    "article.card.route",
    { key: route.name, "aria-label": `Route ${route.name}` },
    h(
      "header",
      h("h3", route.name),
      route.models.map((model) => h("code", model)),
      muted(totals.join(" · ")),
    ),
    h("ol.chain", route.steps.map(step)),
  );
}

function target({ target, traffic }, peak) {
  const health = healthOf({ target, traffic });
  const tone = TONES[health] ?? "plain";
  const via = target.provider !== target.name && ` at ${target.provider}`;
  return h(
    `div.target.${tone}`,
    { key: target.name, role: "group", "aria-label": `Target ${target.name}` },
    h("header", h("strong", target.name), badge(tone, health)),
    h("p.muted", target.model ?? "the model asked for", via),
    chart(traffic.history, peak),
    facts({
      Answered: count(traffic.ok),
      Failed: percent(traffic.failed, traffic.ok + traffic.failed),
      Rescues: count(traffic.rescues),
      "First token": [
        duration(traffic.first_token_p50),
        traffic.first_token_p95 != null && h("small", `p95 ${duration(traffic.first_token_p95)}`),
      ],
    }),
    lastError(target),
  );
}

export function healthOf({ target, traffic }) {
  if (!target.up) return "Down";
  const lately = traffic.history.slice(-3);
  const [ok, failed] = [sum(lately, (it) => it.ok), sum(lately, (it) => it.failed)];
  if (failed > FAILING_SHARE * (ok + failed)) return "Failing";
  return target.attempts ? "Healthy" : "Not tried yet";
}

function lastError({ up, down_until, last_error, last_failure_at }) {
  if (!last_error || (up && now() - last_failure_at > RECENT_SECONDS)) return null;
  return h(
    "p.last-error",
    muted(`Failed ${ago(last_failure_at)}`, !up && `, next trial ${until(down_until)}`),
    h("span", { title: last_error }, last_error),
  );
}

function chart(history, peak) {
  const { step, bar, height } = CHART;
  const bars = history.map(({ ok, failed }, index) => {
    const [good, bad] = [ok, failed].map((attempts) => (height * attempts) / peak);
    const place = { x: index * step, width: bar };
    return [
      h("rect.base", { ...place, y: height, height: 1 }),
      h("rect.ok", { ...place, y: height - good, height: good }),
      h("rect.failed", { ...place, y: height - good - bad, height: bad }),
    ];
  });
  const viewBox = `0 0 ${history.length * step} ${height + 1}`;
  const label = { role: "img", "aria-label": "Attempts in each ten seconds" };
  return h("svg.chart", { viewBox, preserveAspectRatio: "none", ...label }, bars);
}
