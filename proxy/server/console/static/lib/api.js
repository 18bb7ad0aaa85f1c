// The admin API. The token lives in this tab alone, and travels only in a header.

const TOKEN = "backstay.token";
const PATIENCE_MS = 20_000;
let skew = 0;

/** `status` is 0 if the proxy could not be reached. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/** The time in seconds by the proxy's clock, which deadlines go by. */
export const now = () => Date.now() / 1000 + skew;

/** A tagged template that encodes its values, since an id may hold anything. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const get = (where, query = {}, signal = undefined) =>
  call(`${where}?${new URLSearchParams(query)}`, { signal });
export const post = (where, body = {}) =>
  call(where, { method: "POST", body: JSON.stringify(body) });
export const remove = (where) => call(where, { method: "DELETE" });

/** Every item of a list, from all its pages. */
export async function all(where, query = {}, signal = undefined) {
  const items = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await get(where, { ...query, limit: 1000, cursor }, signal);
    items.push(...page.data);
    cursor = page.next;
  }
  return items;
}

/** The response to a call that succeeded, with its body still to be read. */
export async function send(where, options) {
  const headers = { authorization: `Bearer ${token.get()}` };
  const response = await fetch(`admin/${where}`, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error?.message ?? `HTTP ${response.status}`);
}

async function call(where, { signal, ...options }) {
  const limits = [signal, AbortSignal.timeout(PATIENCE_MS)].filter(Boolean);
  const response = await send(where, { ...options, signal: AbortSignal.any(limits) });
  setClock(Date.parse(response.headers.get("date")));
  return response.json().catch(unreachable);
}

function unreachable() {
  throw new ApiError(0, "The proxy cannot be reached.");
}

function setClock(stated) {
  // The header has whole seconds, so following a small difference would make countdowns jitter.
  const difference = (stated + 500 - Date.now()) / 1000;
  if (Math.abs(difference - skew) > 2) skew = difference;
}
