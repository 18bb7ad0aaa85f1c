// The page changes under the pointer. A click aimed at one button must miss whichever takes its
// place, so a button that has just appeared or moved on the screen rests for a moment.

const REST_MS = 700;
const SLIGHT_PX = 12; // As when a time beside the button gains a digit.
const resting = new WeakMap();

/** Runs `redraw`, and rests the buttons of the view in `page` that it adds or moves. */
export function steadily(page, redraw) {
  const before = places(page);
  redraw();
  for (const [button, place] of places(page)) {
    if (!before.has(button) || distance(before.get(button), place) > SLIGHT_PX) rest(button);
  }
}

const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);

function places(page) {
  const buttons = [...page.querySelectorAll("main button")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]));
}

/** Not `disabled`, which would take the keyboard's focus away. */
function rest(button) {
  clearTimeout(resting.get(button));
  button.setAttribute("aria-disabled", "true");
  button.addEventListener("click", ignoreIfResting, { capture: true });
  resting.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), REST_MS));
}

function ignoreIfResting(event) {
  if (event.currentTarget.hasAttribute("aria-disabled")) event.stopImmediatePropagation();
}
