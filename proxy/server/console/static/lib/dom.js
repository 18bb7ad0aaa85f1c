// Views describe the page with `h`, and `patch` changes only what differs. So focus, typed text
// and a selection all survive a refresh. No string is ever parsed as markup.

import { reveal } from "./reveal.js";

const SVG_TAGS = new Set(["svg", "rect", "path"]);
const drawn = new WeakMap();

/** Describes an element: `h("a.quiet", { href }, "text")`. Null and false children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = isProps(rest[0]) ? rest.shift() : {};
  const children = rest
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .flatMap((child) => (child instanceof Described ? child : text(String(child), tag)));
  return new Described(tag, { class: classes.join(" ") || null, ...props }, children);
}

/** Makes the children of `parent` match. A child with a `key` is only ever reused for that key. */
export function patch(parent, children) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    const kind = kindOf(drawn.get(node) ?? "");
    if (!spare.has(kind)) spare.set(kind, []);
    spare.get(kind).push(node);
  }
  const nodes = children.map((child) => update(spare.get(kindOf(child))?.shift(), child));
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

class Described {
  constructor(tag, { key, ...props }, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

const isProps = (value) => value?.constructor === Object;
const kindOf = (child) => (child.tag ? `${child.tag} ${child.key ?? ""}` : "text");

function text(string, tag) {
  return reveal(string, { multiline: tag === "pre" }).map((piece) =>
    piece.escape ? new Described("mark", { title: "Hidden characters" }, [piece.escape]) : piece,
  );
}

function update(node, child) {
  if (!child.tag) {
    node ??= new Text();
    if (node.data !== child) node.data = child;
    return node;
  }
  node ??= SVG_TAGS.has(child.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", child.tag)
    : document.createElement(child.tag);
  // Children come first, since a select's value must name one of them.
  patch(node, child.children);
  const before = drawn.get(node)?.props ?? {};
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (before[name] !== child.props[name]) set(node, name, child.props[name]);
  }
  drawn.set(node, child);
  return node;
}

function set(element, name, value) {
  // What is being typed is newer than anything that a view knows.
  if (name === "value" && element.matches("input:focus")) return;
  if (name.startsWith("on") || name === "value") element[name] = value ?? null;
  else if (name.startsWith("--")) element.style.setProperty(name, value ?? null);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}
