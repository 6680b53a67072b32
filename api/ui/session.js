// Who is signed in. The token is kept for this tab alone, and is never a cookie, which other sites' requests would carry.
import { redraw } from "./dom.js";

const storageKey = "gale-token";

export const session = {
  token: sessionStorage.getItem(storageKey) ?? "",
  /** @type {Api.Identity | undefined} */
  identity: undefined,
  /** Why the last token was dropped. */
  refusal: "",
};

/** @param {string} text A token, or a link that has one. */
export function signIn(text) {
  const token = text.trim().replace(/^.*#token=/, "");
  if (!/^[\w.-]+$/.test(token)) return signOut("That is not a token.");
  sessionStorage.setItem(storageKey, token);
  Object.assign(session, { token, identity: undefined, refusal: "" });
  redraw();
}

export function signOut(refusal = "") {
  sessionStorage.removeItem(storageKey);
  Object.assign(session, { token: "", identity: undefined, refusal });
  redraw();
}

/** Signs in with the token of a link, and takes it out of the address bar. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  signIn(location.hash);
  history.replaceState(null, "", "#/");
}

export const maySubmit = () => session.identity?.role === "admin" || session.identity?.role === "operator";

/** @param {Api.Summary} topology */
export const mayChange = (topology) => session.identity?.role === "admin" || (maySubmit() && session.identity?.user === topology.owner);
