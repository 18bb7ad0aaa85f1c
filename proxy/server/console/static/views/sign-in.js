import { h } from "../lib/dom.js";
import { brand } from "./frame.js";

export function signIn({ problem, provider, onToken, onSignOn }) {
  const onsubmit = (event) => {
    event.preventDefault();
    onToken(event.target.querySelector("input").value.trim());
  };
  const alert = h("p.problem", { key: "problem", role: "alert" }, problem);
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      h("h1", brand()),
      provider && [
        h("button.primary", { type: "button", onclick: onSignOn }, `Continue with ${provider}`),
        alert,
        h("p.muted", "Or use a token."),
      ],
      h("label", { for: "token" }, "Admin token"),
      h("input", { id: "token", type: "password", required: true, autocomplete: "off" }),
      !provider && alert,
      h(provider ? "button" : "button.primary", { key: "token" }, "Sign in"),
      h(
        "p.muted",
        ["Use a token from ", h("code", "admin"), " in the config. With none there, use the file "],
        [h("code", "admin.token"), " in backstay’s state folder. Only this tab will keep it."],
      ),
    ),
  );
}
