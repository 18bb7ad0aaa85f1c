import { get, token } from "./lib/api.js";
import { patch } from "./lib/dom.js";
import { findProvider, finishSignOn, leaveForProvider } from "./lib/sign-on.js";
import { restoreTheme } from "./lib/theme.js";
import { Console } from "./console.js";
import { signIn } from "./views/sign-in.js";

const page = document.getElementById("page");
let app = null;
let provider = null;

async function enter(refusal) {
  try {
    const operator = await get("whoami");
    if (app) return; // The form was sent twice.
    app = new Console(page, operator);
    app.open();
  } catch (error) {
    if (error.status === 401) token.forget();
    askToSignIn(error.code === "invalid_admin_token" ? refusal : error.message);
  }
}

async function askToSignIn(problem) {
  const onToken = (given) => {
    // A header can hold nothing else, and `fetch` would fail as if the proxy were down.
    if (!/^[ -~]+$/.test(given)) return askToSignIn("A token has only ASCII characters.");
    token.set(given);
    enter("The proxy does not accept this token.");
  };
  const onSignOn = () => leaveForProvider().catch((error) => askToSignIn(error.message));
  provider = await findProvider().catch(() => provider);
  if (app) return;
  patch(page, [signIn({ problem, provider, onToken, onSignOn })]);
  if (provider && !page.querySelector("input").value) page.querySelector("button").focus();
  else page.querySelector("input").select();
}

function begin() {
  if (token.get()) enter("You were signed out: the proxy no longer accepts your token.");
  else askToSignIn();
}

restoreTheme();
finishSignOn().then(begin, (error) => askToSignIn(error.message));
