// What is shown without a token.
import { h } from "./dom.js";
import { brand } from "./frame.js";
import { session, signIn } from "./session.js";
import { notice } from "./widgets.js";

/** @param {() => void} then */
export function signInView(then) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
    if (session.token) then();
  };
  return h("main.signin", {},
    h("form.card", { onsubmit },
      h("div.brand", {}, brand()),
      h("h1", {}, "Sign in"),
      h("p", {}, "Run ", h("code", {}, "gale ui"), " and open the link that it prints. Or paste a token from ", h("code", {}, "gale token"), "."),
      h("div", { role: "alert" }, session.refusal && notice("bad", session.refusal)),
      h("label.field", {}, "Token", h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" })),
      h("button.button.primary", {}, "Sign in")));
}
