// Light or dark: the system's choice, until the user makes one.
import { h, redraw } from "./dom.js";
import { icon } from "./widgets.js";

const storageKey = "gale-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(storageKey) ?? "";
system.addEventListener("change", redraw);

export function themeSwitch() {
  const systems = system.matches ? "dark" : "light";
  const other = (root.dataset.theme || systems) === "dark" ? "light" : "dark";
  const onclick = () => {
    root.dataset.theme = other === systems ? "" : other;
    localStorage.setItem(storageKey, root.dataset.theme);
    redraw();
  };
  const label = `Switch to the ${other} theme`;
  return h("button.button.quiet", { id: "theme", type: "button", "aria-label": label, title: label, onclick }, icon(other === "dark" ? "moon" : "sun"));
}
