import { get, token } from "./lib/api.js";
import { patch } from "./lib/dom.js";
import { restoreTheme } from "./lib/theme.js";
import { Console } from "./console.js";
import { signIn } from "./views/sign-in.js";

const page = document.getElementById("page");
let app = null;

async function enter(refusal) {
  try {
    const operator = await get("whoami");
    if (app) return; // The form was sent twice.
    app = new Console(page, operator);
    app.open();
  } catch (error) {
    const refused = error.status === 401;
    if (refused) token.forget();
    askForToken(refused ? refusal : error.message);
  }
}

function askForToken(problem) {
  const onToken = (given) => {
    // A header can hold nothing else, and `fetch` would fail as if the proxy were down.
    if (!/^[ -~]+$/.test(given)) return askForToken("A token has only ASCII characters.");
    token.set(given);
    enter("The proxy does not accept this token.");
  };
  patch(page, [signIn({ problem, onToken })]);
  page.querySelector("input").select();
}

restoreTheme();
if (token.get()) enter("You were signed out: the proxy no longer accepts your token.");
else askForToken();
