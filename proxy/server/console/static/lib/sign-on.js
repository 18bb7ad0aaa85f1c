// The browser's part in signing on: it goes to the provider, and brings the answer to the proxy.

import { get, post, token } from "./api.js";

const SIGN_ON = "../console/sign-on";
const ATTEMPT = "backstay.attempt";
const address = location.origin + location.pathname;

/** The provider's host, or null if only tokens sign in. */
export const findProvider = async () => (await get(SIGN_ON)).provider;

export async function leaveForProvider() {
  const { url, attempt } = await post(`${SIGN_ON}/start`, { address });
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
  token.share((await post(`${SIGN_ON}/finish`, { ...answer, address, attempt })).token);
}
