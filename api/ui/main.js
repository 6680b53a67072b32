// Starts the page that the address names, and keeps it fresh while it can be seen.
import { clusterPage } from "./cluster.js";
import { closeDialog, dialogView } from "./dialog.js";
import { drawNow, h, mount, redraw } from "./dom.js";
import { frame, refreshFrame } from "./frame.js";
import { session, takeTokenFromAddress } from "./session.js";
import { signInView } from "./signin.js";
import { submitPage } from "./submit.js";
import { topologyPage } from "./topology.js";
import { empty } from "./widgets.js";

/** @returns {Page} */
function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const name = /^\/topologies\/([\w-]+)$/.exec(path)?.[1];
  if (name) return topologyPage(name, new URLSearchParams(query));
  if (path === "/submit") return submitPage();
  if (path === "" || path === "/") return clusterPage();
  return { title: "Not found", refresh() {}, view: () => empty("There is no such page. ", h("a", { href: "#/" }, "Go to the cluster")) };
}

takeTokenFromAddress();
let page = route();

function refresh() {
  if (document.hidden || !session.token) return;
  refreshFrame();
  page.refresh();
}

function restart() {
  takeTokenFromAddress();
  closeDialog();
  page = route();
  refresh();
  drawNow();
  scrollTo(0, 0);
  document.querySelector("main")?.focus({ preventScroll: true });
}

mount(/** @type {Element} */ (document.getElementById("app")), () => {
  const title = `${session.token ? page.title : "Sign in"} · Gale`;
  if (document.title !== title) document.title = title;
  return session.token ? [frame(page), dialogView()] : signInView(restart);
});
addEventListener("hashchange", restart);
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, 1000);
refresh();
