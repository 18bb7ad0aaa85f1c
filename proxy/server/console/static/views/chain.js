// One route, drawn as its chain of targets.

import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, count, duration, moment, percent, plural, until } from "../lib/format.js";
import { badge, facts, muted } from "./parts.js";

const RECENT_SECONDS = 300;
const HEALTH = {
  up: ["good", "Healthy"],
  unused: ["plain", "Not tried yet"],
  failing: ["warn", "Failing"],
  silent: ["bad", "Not answering"],
  down: ["bad", "Down"],
  untried: ["plain", "Not tried lately"],
  disabled: ["warn", "Disabled"],
};
const CHART = { step: 10, bar: 7, height: 40 };

export function chain(route, pinned) {
  const { requests, rescues, failed, unanswered } = route.traffic;
  const totals = [plural(requests, "request"), plural(rescues, "rescue")];
  totals.push(`${count(failed)} failed`, unanswered && `${count(unanswered)} unanswered`);
  totals.push(`${count(pinned)} pinned`);
  // One scale for the whole route, so that traffic can be seen to move along it.
  const steps = route.steps.flat().flatMap((link) => link.traffic.history);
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
      route.health !== "up" && badge("bad", route.health),
      route.models.map((model) => h("code", model)),
      muted(totals.filter(Boolean).join(" · ")),
    ),
    h("ol.chain", route.steps.map(step)),
  );
}

function target({ target, traffic }, peak) {
  const [tone, health] = target.sick_models.length ? ["warn", "Serving"] : HEALTH[target.health];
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
    trouble(target),
  );
}

function trouble(target) {
  const { health, sick_models, last_error, last_failure_at } = target;
  const well = health === "up" && !sick_models.length;
  const ails = !well && health !== "disabled";
  const stands = last_error && (ails || now() - last_failure_at < RECENT_SECONDS);
  const lines = [
    ailment(target),
    stands && [muted(`Failed ${ago(last_failure_at)}`), h("span", last_error)],
  ].filter(Boolean);
  return lines.length > 0 && h("p.last-error", lines);
}

function ailment({ health, sick_models, unanswered, tried_at, down_until }) {
  const words = {
    up: () => sick_models.length > 0 && `It fails for ${sick_models.join(", ")}`,
    silent: () => `${plural(unanswered, "request")} given up with no answer`,
    down: () => (down_until > now() + 1 ? `Next trial ${until(down_until)}` : "A trial is due"),
    untried: () => `Not tried since ${moment(tried_at)}, when it was down`,
  }[health]?.();
  return words && h("strong", words);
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
