// The tabs under a topology's charts, and the component that they are about. Both are kept in the address.
import { drawNow, h } from "./dom.js";
import { count } from "./format.js";
import { letters } from "./letters.js";
import { logs } from "./logs.js";
import { componentTable, errorList, ownMetricTable, taskTable, workerTable } from "./tables.js";
import { timeline } from "./timeline.js";
import { tuples } from "./tuples.js";
import { topologyAddress } from "./widgets.js";

/**
 * What a tab shows. It is created again whenever the tab or the component changes.
 * @typedef {{refresh?(): void, view(t: Api.Topology, metrics: Api.Metrics | undefined): import("./dom.js").Content}} Panel
 */
/** @typedef {{id: string, label: string, open(): Panel, whole?: boolean, alarms?(t: Api.Topology): number}} Tab A whole one is not by component. */

/** @param {string} name @param {URLSearchParams} query */
export function details(name, query) {
  let component = /^[\w-]+$/.exec(query.get("component") ?? "")?.[0] ?? "";
  /** @param {Api.Topology} t */
  const errorsOf = (t) => (t.errors ?? []).filter((error) => !component || error.component === component);
  /** @type {Tab[]} */
  const tabs = [
    { id: "components", label: "Components", whole: true, open: () => ({ view: (t, metrics) => componentTable(t, metrics, (id) => show(tabs[1], id)) }) },
    { id: "tasks", label: "Tasks", open: () => ({ view: (_, metrics) => taskTable(metrics, component) }) },
    { id: "tuples", label: "Tuples", open: () => tuples(name, component) },
    { id: "errors", label: "Errors", alarms: (t) => errorsOf(t).length, open: () => ({ view: (t) => errorList(errorsOf(t)) }) },
    { id: "logs", label: "Logs", open: () => logs(name, component) },
    { id: "letters", label: "Dead letters", whole: true, alarms: (t) => t.dead_letters, open: () => letters(name) },
    { id: "metrics", label: "Metrics", open: () => ({ view: (t) => ownMetricTable(t, component) }) },
    { id: "workers", label: "Workers", whole: true, open: () => ({ view: workerTable }) },
    { id: "events", label: "Events", whole: true, open: () => timeline(name) },
  ];
  let tab = tabs.find(({ id }) => id === query.get("tab")) ?? tabs[0];
  let panel = tab.open();

  /** @param {Tab} next @param {string} id */
  function show(next, id) {
    [tab, component] = [next, id];
    panel = tab.open();
    panel.refresh?.();
    history.replaceState(null, "", `${topologyAddress(name)}?${new URLSearchParams({ tab: tab.id, ...(component && { component }) })}`);
    drawNow();
    if (document.activeElement === document.body) focusTab();
  }
  const focusTab = () => document.getElementById(`tab-${tab.id}`)?.focus({ preventScroll: true });

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const at = tabs.indexOf(tab);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    show(tabs.at(to) ?? tab, component);
    focusTab();
  }

  /** @param {Tab} each @param {Api.Topology} t */
  function tabButton(each, t) {
    const alarms = each.alarms?.(t) ?? 0;
    return h("button", {
      id: `tab-${each.id}`, type: "button", role: "tab", "aria-selected": each === tab, "aria-controls": "panel", tabindex: each === tab ? 0 : -1,
      onclick: () => show(each, component),
    }, each.label, alarms > 0 && h("span.tally", {}, count(alarms)));
  }

  /** @param {Api.Topology} t */
  const chooser = (t) =>
    h("select", { "aria-label": "Component", value: component, onchange: (/** @type {Event} */ e) => show(tab, /** @type {HTMLSelectElement} */ (e.target).value) },
      h("option", { value: "" }, "All components"),
      t.components.map(({ id }) => h("option", { key: id, value: id }, id)));

  return {
    component: () => component,
    /** Turns to a component or, if it is the chosen one, away from it. @param {string} id */
    toggle(id) {
      if (id === component) return show(tab, "");
      show(tab.whole ? tabs[1] : tab, id);
      document.querySelector(".details .reach")?.scrollIntoView({ block: "nearest" });
    },
    refresh: () => panel.refresh?.(),
    /** @param {Api.Topology} t @param {Api.Metrics | undefined} metrics */
    view: (t, metrics) =>
      h("section.card.details", { "aria-label": "Details" },
        h("div.reach"),
        h("header", {}, h("div.tabs", { role: "tablist", onkeydown }, tabs.map((each) => tabButton(each, t))), !tab.whole && chooser(t)),
        h("div", { key: `${tab.id} ${component}`, id: "panel", role: "tabpanel", "aria-labelledby": `tab-${tab.id}` }, panel.view(t, metrics))),
  };
}
