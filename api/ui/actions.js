// The changes that can be made to a topology.
import { call, topologyPath } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { mayChange } from "./session.js";
import { button, hasEnded, table } from "./widgets.js";

/** The buttons that this user can use now. @param {Api.Topology} t */
export function actions(t) {
  if (!mayChange(t)) return null;
  if (hasEnded(t)) return t.resumable ? h("div.buttons", {}, button("Resume", () => resume(t))) : null;
  const paused = t.status === "inactive";
  return h("div.buttons", {},
    !t.draining && [
      h("button.button", { type: "button", onclick: () => (paused ? activate(t) : deactivate(t)) }, paused ? "Activate" : "Deactivate"),
      button("Rebalance", () => rebalance(t)),
    ],
    button("Kill", () => kill(t), "danger"));
}

/** @param {Api.Topology} t */
function activate(t) {
  ask({
    title: `Activate ${t.name}?`, verb: "Activate", body: h("p", {}, "Its spouts will emit again."),
    act: () => call("POST", `${topologyPath(t.name)}/activate`),
  });
}

/** @param {Api.Topology} t */
function deactivate(t) {
  ask({
    title: `Deactivate ${t.name}?`, verb: "Deactivate", body: h("p", {}, "Its spouts will pause. Pending records still finish, and the workers stay up."),
    act: () => call("POST", `${topologyPath(t.name)}/deactivate`),
  });
}

/** @param {Api.Topology} t */
function resume(t) {
  ask({
    title: `Resume ${t.name}?`, verb: "Resume", body: h("p", {}, "It will continue from its last checkpoint or positions, with the same code."),
    act: () => call("POST", `${topologyPath(t.name)}/resume`),
  });
}

const waitField = () =>
  h("label.field", {}, "Longest wait for pending records, as 30s, 5m or 1d",
    h("input", { name: "wait", type: "text", placeholder: "The message timeout" }));

/** @param {FormData} form */
const waitQuery = (form) => (form.get("wait") ? `?wait=${encodeURIComponent(String(form.get("wait")).trim())}` : "");

/** @param {Api.Topology} t */
function kill(t) {
  ask({
    title: `Kill ${t.name}?`, verb: "Kill", grave: true,
    body: [h("p", {}, "Its workers will stop once pending records have finished. It keeps its state and positions, so it can be resumed."), waitField()],
    act: (form) => call("DELETE", topologyPath(t.name) + waitQuery(form)),
  });
}

/** @param {Api.Topology} t */
function rebalance(t) {
  /** @param {Api.Component} c */
  const executorsField = (c) =>
    h("input", { name: `executors.${c.id}`, type: "number", min: 1, required: true, value: c.executors, "aria-label": `Executors of ${c.id}` });
  ask({
    title: `Rebalance ${t.name}?`, verb: "Rebalance",
    body: [
      h("p", {}, "Pending records finish first. Then every task is restarted, and the scheduler places them all again."),
      h("label.field", {}, "Workers", h("input", { name: "workers", type: "number", min: 1, placeholder: `As before (${t.workers.length} running)` })),
      table("Executors", t.components, (c) => c.id, [["Component", (c) => c.id, "wide"], ["Tasks", (c) => c.tasks, "number"], ["Executors", executorsField, "number"]]),
      waitField(),
    ],
    act(form) {
      const sizes = t.components.map((c) => /** @type {const} */ ([c.id, Number(form.get(`executors.${c.id}`))]));
      const executors = Object.fromEntries(sizes.filter(([, n], i) => n !== t.components[i].executors));
      const workers = form.get("workers") ? Number(form.get("workers")) : undefined;
      return call("POST", `${topologyPath(t.name)}/rebalance${waitQuery(form)}`, { body: JSON.stringify({ workers, executors }) });
    },
  });
}
