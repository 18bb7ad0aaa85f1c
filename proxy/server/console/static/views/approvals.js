// The calls that wait for a person, and the four decisions.

import { all, now, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { countdown, plural } from "../lib/format.js";
import { grants } from "./grants.js";
import { badge, empty, heading, meter, muted, section, sessionLink } from "./parts.js";

const URGENT_SECONDS = 30;
const MOST_SHOWN = 50;
const SCREENFUL = { lines: 12, characters: 800 };
const DECISIONS = [
  { decision: "once", look: ".primary", label: "Allow once", done: "Allowed once." },
  {
    decision: "session",
    label: "Allow for session",
    hint: "Also allows this session’s later calls that match the same rules, if they can be read",
    done: "Allowed for the session.",
  },
  {
    decision: "always",
    label: "Always allow",
    hint: "Also allows this exact call of this tool, whenever this client makes it",
    done: "Allowed from now on.",
  },
  { decision: "deny", look: ".danger", label: "Deny", done: "Denied." },
];

export const approvals = {
  title: "Approvals",
  section: "approvals",

  load: (_query, signal) => all("grants", {}, signal),

  draw: (granted, app) => [
    heading("Approvals", "Tool calls that are held until a person decides, the oldest first."),
    h("div.stack", app.pending && queue(app)),
    section("Grants", grants(granted, app)),
  ],
};

function queue(app) {
  const shown = app.pending.slice(0, MOST_SHOWN);
  const more = app.pending.length - shown.length;
  if (!shown.length) {
    const rules = h("code", "approvals");
    return empty("Nothing is waiting", "A call that matches a rule under ", rules, " lands here.");
  }
  return [shown.map((it) => card(it, app)), more > 0 && muted(`${more} more wait behind these.`)];
}

function card(approval, app) {
  const { id, tool, session, client, rules, reasons, created_at, expires_at } = approval;
  const left = expires_at - now();
  const tone = left < URGENT_SECONDS ? "bad" : "warn";
  return h(
    "article.card.approval",
    { key: id },
    meter(tone, left / (expires_at - created_at), "Time left"),
    h(
      "header",
      h("h2", tool),
      h("span", muted("from "), sessionLink(session), client && [muted(" of "), client]),
      badge(tone, `${countdown(expires_at)} left`),
    ),
    h("pre.command", approval.command),
    h("ul.reasons", rules.map((rule, index) => h("li", h("code", rule), " ", reasons[index]))),
    h("details", h("summary", "All arguments"), h("pre", spelledOut(approval.arguments))),
    lengthWarning(approval.command),
    app.may("approver") ? decisions(id, app) : muted("Deciding needs the approver role."),
  );
}

/** Padding can push part of a command off the screen, and leave a harmless end by the buttons. */
function lengthWarning(command) {
  const lines = command.split("\n").length;
  if (lines <= SCREENFUL.lines && command.length <= SCREENFUL.characters) return null;
  const size = `${plural(lines, "line")}, ${plural(command.length, "character")}`;
  return h("p", badge("warn", "Long command"), ` ${size}. Read it from the top.`);
}

const spelledOut = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

function decisions(id, app) {
  const button = ({ decision, look = "", label, hint, done }) => {
    const onclick = (event) => {
      const reason = event.target.parentNode.querySelector("input").value.trim() || null;
      app.act(() => decide(id, { decision, reason }, done));
    };
    return h(`button${look}`, { onclick, title: hint }, label);
  };
  const reason = { placeholder: "Tell the model why not", maxlength: 2000 };
  const buttons = DECISIONS.map(button);
  const input = h("input", { "aria-label": "Reason", ...reason });
  return h("div.actions", buttons.slice(0, -1), input, buttons.at(-1));
}

async function decide(id, body, done) {
  const { grant } = await post(path`approvals/${id}`, body);
  const ungranted = !grant && ["session", "always"].includes(body.decision);
  return ungranted ? "Allowed once only: nothing can be granted for this call." : done;
}
