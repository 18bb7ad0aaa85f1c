// Where the operator is. It is kept after the `#`, so that every view can be linked to.

export function here() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(view, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `#/${view}?${given}` : `#/${view}`;
}

/** Changes the view's query, and leaves no step in the browser's history. */
export function refine(changes) {
  const { view, query } = here();
  location.replace(address(view || "overview", { ...query, ...changes }));
}
