// The browser's part in signing on: it goes to the provider, and brings the answer to the proxy.

import { get, post, token } from "./api.js";

const SIGN_ON = "../console/sign-on";
const ATTEMPT = "backstay.attempt";
// The provider would otherwise let the same person straight back in, whoever is at the keyboard.
const LOG_IN_AGAIN = "backstay.log-in-again";
const address = location.origin + location.pathname;

/** The provider's host, or null if only tokens sign in. */
export const findProvider = async () => (await get(SIGN_ON)).provider;

export async function leaveForProvider() {
  const again = LOG_IN_AGAIN in localStorage;
  const { url, attempt } = await post(`${SIGN_ON}/start`, { address, again });
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ attempt, view: location.hash }));
  location.assign(url);
}

/** Does nothing unless the provider has just sent the browser back. */
export async function finishSignOn() {
  const answer = Object.fromEntries(new URLSearchParams(location.search));
  if (!answer.code && !answer.error) return;
  const { attempt = "", view = "" } = JSON.parse(sessionStorage.getItem(ATTEMPT)) ?? {};
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", address + view);
  localStorage.setItem(LOG_IN_AGAIN, ""); // One who is refused may have another account.
  token.share((await post(`${SIGN_ON}/finish`, { ...answer, address, attempt })).token);
  localStorage.removeItem(LOG_IN_AGAIN);
}

export async function endSignOn() {
  localStorage.setItem(LOG_IN_AGAIN, "");
  await post("sign-out");
}
