// Telling the operator something, and asking before a drastic step.

import { h, patch } from "./dom.js";

const NOTICE_MS = 6000;
let fading;

/** A `lasting` notice stays until the next one, or until it is dismissed. */
export function notify(tone, message, { lasting = false } = {}) {
  const notices = document.getElementById("notices");
  const clear = () => patch(notices, []);
  const dismiss = lasting && h("button.quiet", { onclick: clear }, "Dismiss");
  patch(notices, [h(`p.notice.${tone}`, h("span", message), dismiss)]);
  clearTimeout(fading);
  if (!lasting) fading = setTimeout(clear, NOTICE_MS);
}

/** Resolves to whether the operator went ahead. */
export function confirmed({ title, detail, verb }) {
  const dialog = document.getElementById("question");
  const answer = (value) => ({ onclick: () => dialog.close(value) });
  patch(dialog, [
    h("h2", { id: "question-title" }, title),
    h("p", detail),
    h("div.actions", h("button", answer(""), "Go back"), h("button.danger", answer("yes"), verb)),
  ]);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
