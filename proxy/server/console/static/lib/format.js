// Numbers and times, as people read them.

import { now } from "./api.js";

const WHOLE = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const DOLLARS = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
const MINUTE = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
];

export const NOTHING = "–";

export const count = (number) =>
  number == null ? NOTHING : (number < 100_000 ? WHOLE : COMPACT).format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const seconds = (timestamp) => Date.parse(timestamp) / 1000;
export const day = (date) => DAY.format(new Date(date));
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** One request often costs less than a cent. */
export function dollars(usd) {
  if (!usd || usd >= 0.01) return DOLLARS.format(usd);
  return usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(4)}`;
}

/** What is not known is never shown as $0. */
export function cost({ usd, unpriced }) {
  if (!unpriced) return dollars(usd ?? 0);
  return usd ? `${dollars(usd)} + unknown` : "unknown";
}

/** The time, after the date unless that is today's. */
export function moment(seconds, style = CLOCK) {
  const [then, today] = [seconds, now()].map((it) => DATE.format(it * 1000));
  return `${then === today ? "" : `${then} `}${style.format(seconds * 1000)}`;
}

export const minute = (seconds) => moment(seconds, MINUTE);

export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 1 ? "<1%" : `${Math.floor(share)}%`;
}

export function duration(seconds) {
  if (seconds == null) return NOTHING;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.round(seconds / 60);
  const uneven = minutes > 60 && minutes < 1440 && minutes % 60;
  return uneven ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : roughly(seconds);
}

export const ago = (then) => (now() - then < 2 ? "just now" : `${roughly(now() - then)} ago`);
export const until = (then) => (then - now() < 1 ? "now" : `in ${roughly(then - now())}`);

export function countdown(deadline) {
  const left = Math.max(0, Math.floor(deadline - now()));
  if (left >= 3600) return roughly(left);
  return `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
}

function roughly(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}
