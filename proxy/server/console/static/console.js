// The signed-in console: it keeps the current view's data fresh, and redraws the page from it.
//
// A view is `{ title, section, every?, load(query, signal), draw(data, app) }`. `app` is a Console.
// What `draw` gives is hidden while it is outdated, but for headings, filters and `.current`.

import { all, get, token } from "./lib/api.js";
import { notify } from "./lib/dialogs.js";
import { patch } from "./lib/dom.js";
import { follow } from "./lib/events.js";
import { here } from "./lib/places.js";
import { endSignOn } from "./lib/sign-on.js";
import { steadily } from "./lib/steady.js";
import { Watch } from "./lib/watch.js";
import { EVENT_TYPES } from "./views/activity.js";
import { approvals } from "./views/approvals.js";
import { audit } from "./views/audit.js";
import { client, clients } from "./views/clients.js";
import { fleet } from "./views/fleet.js";
import { frame } from "./views/frame.js";
import { overview } from "./views/overview.js";
import { request } from "./views/request.js";
import { requests } from "./views/requests.js";
import { session } from "./views/session.js";
import { sessions } from "./views/sessions.js";
import { usage } from "./views/usage.js";

const VIEWS = new Map(
  Object.entries({
    overview,
    approvals,
    sessions,
    session,
    requests,
    request,
    audit,
    usage,
    clients,
    client,
    fleet,
  }),
);
const ROLES = ["viewer", "approver", "admin"];
const VIEW_EVERY_MS = 2000;
const APPROVALS_EVERY_MS = 5000;
const UNKNOWN = "Result unknown: it may still take effect, so check before you repeat it.";
const EVENTS_KEPT = 200;

export class Console {
  events = [];
  #page;
  #shown = null;
  #outdated = null;
  #held = null;
  #streamLost = false;
  #acting = false;
  #leaving = false;

  constructor(page, operator) {
    this.#page = page;
    this.operator = operator;
  }

  open() {
    this.#held = this.#watch({
      load: (signal) => all("approvals", {}, signal),
      every: APPROVALS_EVERY_MS,
      whileHidden: true, // The count in the tab's title is for those who look elsewhere.
    });
    this.#navigate();
    addEventListener("hashchange", () => this.#navigate());
    document.addEventListener("visibilitychange", () => this.#nudge());
    setInterval(() => document.hidden || this.draw(), 1000);
    follow(EVENT_TYPES, {
      onOpen: () => this.#reconnected(),
      onEvent: (event) => this.#heard(event),
      onLost: (error) => {
        this.#streamLost = true;
        this.#changed({ error });
      },
    });
  }

  /** The calls that wait for a decision, or null until they are known. */
  get pending() {
    return this.#held.data;
  }

  get online() {
    return !this.#streamLost && this.#shown.error?.status !== 0;
  }

  /** Whether the figures at hand are those of another filter or period, and must not be shown. */
  get outdated() {
    return this.#shown.data == null;
  }

  may(role) {
    return ROLES.indexOf(this.operator.role) >= ROLES.indexOf(role);
  }

  /** Runs an operator's action, one at a time, and shows what it returns or why it failed. */
  async act(action) {
    if (this.#acting) return notify("warn", "Not sent: the last action is still under way.");
    this.#acting = true;
    notify("info", "Pending: waiting for the proxy…", { lasting: true });
    try {
      const said = await action();
      if (said.warning) notify("warn", said.warning, { lasting: true });
      else notify("good", said);
    } catch (error) {
      // Only a refusal shows that nothing was done. A stalled proxy acts once it wakes.
      if (error.status >= 400 && error.status < 500) notify("bad", error.message);
      else notify("warn", `${UNKNOWN} ${error.message}`, { lasting: true });
    }
    this.#acting = false;
    this.#refresh();
  }

  async signOut() {
    this.#leaving = true;
    try {
      if (token.isShared()) await endSignOn();
    } catch (error) {
      this.#leaving = error.status === 401;
      if (!this.#leaving) return notify("bad", `You are still signed in. ${error.message}`);
    }
    token.forget();
    location.reload();
  }

  draw() {
    const { content, error } = this.#content();
    const waiting = this.pending?.length ? `(${this.pending.length}) ` : "";
    document.title = `${waiting}${this.view.title} · backstay`;
    const framed = frame(this, content, error ?? this.#held.error);
    steadily(this.#page, () => patch(this.#page, framed));
  }

  /** A view that throws, as it may after the proxy is upgraded, must not leave a frozen page. */
  #content() {
    const { data: fresh, error } = this.#shown;
    // While a filter changes, the old page lends its controls, so the field being typed in stays.
    const data = fresh ?? this.#outdated;
    try {
      const content = data && error?.status !== 404 ? this.view.draw(data, this) : null;
      return { content, error };
    } catch (fault) {
      return { content: null, error: new Error(`Try reloading the page. ${fault}`) };
    }
  }

  #navigate() {
    const { view: name, query } = here();
    const [before, view] = [this.#shown, VIEWS.get(name) ?? overview];
    const refined = view === this.view && query.id === this.query.id;
    Object.assign(this, { view, query });
    before?.stop();
    this.#shown = this.#watch({
      load: (signal) => view.load(query, signal),
      every: view.every ?? VIEW_EVERY_MS,
    });
    this.#outdated = refined ? (before.data ?? this.#outdated) : null;
    this.draw();
    if (before && !refined) {
      scrollTo(0, 0);
      this.#page.querySelector("main").focus({ preventScroll: true });
    }
  }

  #watch(options) {
    return new Watch({ ...options, onChange: (watch) => this.#changed(watch) });
  }

  #changed({ error }) {
    // The token stays for `main.js` to try, so that the form says what is wrong.
    if (error?.status !== 401) this.draw();
    else if (!this.#leaving) location.reload();
  }

  async #reconnected() {
    const wasLost = this.#streamLost;
    this.#streamLost = false;
    this.#refresh();
    // A reload that changes tokens or roles ends the stream, and this one may have a new role.
    if (wasLost) this.operator = await get("whoami").catch(() => this.operator);
  }

  #heard(event) {
    this.events = [event, ...this.events].slice(0, EVENTS_KEPT);
    this.#shown.nudge();
    if (event.type.startsWith("approval.")) this.#held.nudge();
  }

  #nudge() {
    this.#shown.nudge();
    this.#held.nudge();
  }

  #refresh() {
    this.#shown.refresh();
    this.#held.refresh();
  }
}
