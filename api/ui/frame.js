// What surrounds every page: the navigation, and the state of the connection.
import { call, learnNodes, workingNode } from "./api.js";
import { h } from "./dom.js";
import { clock, sentence } from "./format.js";
import { maySubmit, session, signOut } from "./session.js";
import { Source } from "./source.js";
import { themeSwitch } from "./theme.js";
import { badge, button, notice } from "./widgets.js";

let answeredBy = "";

export const cluster = new Source(async () => {
  /** @type {Api.Cluster} */
  const view = await call("GET", "/cluster");
  answeredBy = view.nodes.find((node) => node.api === workingNode())?.name ?? new URL(workingNode()).host;
  learnNodes(view);
  return view;
});

const identity = new Source(async () => {
  const { token } = session;
  const who = await call("GET", "/whoami");
  if (session.token === token) session.identity = who;
});

export function refreshFrame() {
  cluster.refresh();
  if (!session.identity) identity.refresh();
}

export const brand = () => [h("img", { src: "ui/icon.svg", alt: "", width: 26, height: 26 }), "Gale"];

function connection() {
  if (cluster.error) return badge("bad", "Disconnected");
  if (!cluster.value) return badge("plain", "Connecting");
  return cluster.value.leader ? badge("good", `Live from ${answeredBy}`) : badge("warn", "No leader");
}

function warning() {
  const { value, error, received } = cluster;
  if (error) {
    const age = value ? ` What you see is from ${clock(received)}.` : "";
    return notice("bad", h("strong", {}, "Disconnected. "), `${sentence(error.message)}, and this page keeps retrying.${age}`);
  }
  if (!value || value.leader) return null;
  const why = sentence(value.waiting ?? "the nodes are electing a leader");
  return notice("warn", h("strong", {}, "The cluster has no leader. "), `${why}. Topologies keep running, but nothing can be changed and metrics may be out of date.`);
}

/** @param {Page} page */
export function frame(page) {
  /** @param {string} href @param {string} label */
  const link = (href, label) => h("a", { href, "aria-current": (location.hash || "#/") === href && "page" }, label);
  const who = session.identity;
  return [
    h("header.top", {},
      h("a.brand", { href: "#/" }, brand()),
      h("nav", { "aria-label": "Pages" }, link("#/", "Cluster"), maySubmit() && link("#/submit", "Submit")),
      h("span.connection", {}, connection()),
      who && h("span.who", {}, who.user, who.user !== who.role && h("span.muted", {}, ` ${who.role}`)),
      themeSwitch(),
      button("Sign out", () => signOut(), "quiet")),
    h("div.warning", { role: "status" }, warning()),
    h("main", { key: page.title, tabindex: -1, class: cluster.error && "stale" }, page.view()),
  ];
}
