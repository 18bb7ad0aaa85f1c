import { h } from "../lib/dom.js";
import { brand } from "./frame.js";

export function signIn({ problem, onToken }) {
  const onsubmit = (event) => {
    event.preventDefault();
    onToken(event.target.querySelector("input").value.trim());
  };
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      h("h1", brand()),
      h("label", { for: "token" }, "Admin token"),
      h("input", { id: "token", type: "password", required: true, autocomplete: "off" }),
      h("p.problem", { role: "alert" }, problem),
      h("button.primary", "Sign in"),
      h(
        "p.muted",
        ["Use a token from ", h("code", "admin"), " in the config. With none there, use the file "],
        [h("code", "admin.token"), " in backstay’s state folder. Only this tab will keep it."],
      ),
    ),
  );
}
