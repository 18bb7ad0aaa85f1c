// The admin API. A token travels only in a header, so no other site or port can make the browser
// send it. A typed one lives in this tab alone. A sign-on's, which expires, serves every tab.

const TOKEN = "backstay.token";
const PATIENCE_MS = 20_000;
const HISTORY_PATIENCE_MS = 5000;
let skew = 0;

/** `status` is 0 if the proxy could not be reached. */
export class ApiError extends Error {
  constructor(status, message, code) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** For `catch`: a failure with one of these codes becomes null. */
export const unless =
  (...codes) =>
  (error) => {
    if (codes.includes(error.code)) return null;
    throw error;
  };

export const token = {
  get: () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  share(value) {
    sessionStorage.removeItem(TOKEN);
    localStorage.setItem(TOKEN, value);
  },
  isShared: () => !sessionStorage.getItem(TOKEN),
  forget: () => (token.isShared() ? localStorage : sessionStorage).removeItem(TOKEN),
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
  for (let cursor = query.cursor ?? ""; cursor !== null; ) {
    const page = await get(where, { ...query, limit: 1000, cursor }, signal);
    items.push(...page.data);
    cursor = page.next;
  }
  return items;
}

/** For a page that can do without history: null if none is kept, or a `problem` if it is down. */
export async function fromHistory(load, signal) {
  try {
    return await load(AbortSignal.any([signal, AbortSignal.timeout(HISTORY_PATIENCE_MS)]));
  } catch (error) {
    if (error.code === "history_off") return null;
    if (error.code === "history_unavailable") return { problem: error.message };
    if (error.status === 0) return { problem: "It did not answer in time." };
    throw error;
  }
}

/** The response to a call that succeeded, with its body still to be read. */
export async function send(where, options) {
  const headers = { authorization: `Bearer ${token.get() ?? ""}` };
  const response = await fetch(`admin/${where}`, { ...options, headers }).catch(unreachable);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const { message = `HTTP ${response.status}`, code } = body?.error ?? {};
  throw new ApiError(response.status, message, code);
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
