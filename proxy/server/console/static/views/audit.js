// Who allowed what, and when: the audit trail, searched by the proxy.

import { get } from "../lib/api.js";
import { trail } from "./activity.js";
import {
  chip,
  choice,
  clientChoices,
  filters,
  named,
  noMatch,
  pages,
  period,
  searchField,
} from "./filters.js";
import { empty, heading } from "./parts.js";

const TYPES = [
  ["", "Everything"],
  ["approval.resolved", "Decisions"],
  ["grant.*", "Grants"],
  ["session.*", "Pins and stops"],
  ["target.*", "Targets"],
  ["budget.*", "Budgets"],
  ["admin.action", "Admin actions"],
];

export const audit = {
  title: "Audit",
  section: "audit",
  every: 5000,

  async load(query, signal) {
    const loads = [get("audit", query, signal), clientChoices(signal)];
    const [page, clients] = await Promise.all(loads);
    return { page, clients };
  },

  draw: ({ page, clients }, { query }) => [
    heading("Audit", "Decisions, grants, pins, stops and operators’ actions, the newest first."),
    filters(
      searchField("Command, person or session", query.search),
      choice("Kind", "type", query.type, TYPES),
      named("Client", "client", query.client, clients),
      period(query),
      query.session && chip(query.session, { session: "" }),
    ),
    page.data.length
      ? trail(page.data)
      : noMatch("entry", empty("Nothing on record yet", "Each decision and action is kept here.")),
    pages(page.next),
  ],
};
