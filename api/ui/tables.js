// The tabs that only show what a topology's status and metrics hold.
import { h } from "./dom.js";
import { ago, bytes, count, counted, duration, executorList, percent, rate } from "./format.js";
import { badge, empty, meter, table, timeCell } from "./widgets.js";

/** As many tasks as one component can have. */
const maxRows = 1024;
/** A task is marked if it has this many times the mean load of its component's other tasks. */
const skewed = 2;

/** @param {number} n @param {(n: number) => string} unit */
const failures = (n, unit) => h("span", { class: n > 0 && "alarm" }, unit(n));

/** @param {Api.Topology} t @param {Api.Metrics | undefined} metrics @param {(id: string) => void} select */
export function componentTable(t, metrics, select) {
  const rows = t.components.map((c) => ({ ...c, live: metrics?.components.find(({ id }) => id === c.id) }));
  /** @param {Api.ComponentMetrics | undefined} live */
  const latency = (live) => (live?.latency ? `${duration(live.latency.p99_ms)} p99` : live?.execute_ms ? `${duration(live.execute_ms)} a tuple` : "–");
  /** @type {import("./widgets.js").Column<Api.Component>[]} */
  const state = [
    ["State in memory", (c) => (c.state_in_memory ? bytes(c.state_in_memory) : "–"), "number"],
    ["On disk", (c) => (c.state_on_disk ? bytes(c.state_on_disk) : "–"), "number"],
  ];
  return table("Components", rows, (c) => c.id, [
    ["Component", (c) => h("button.name.linked", { type: "button", onclick: () => select(c.id) }, c.id)],
    ["Time", (c) => c.live && timeCell(c.live)],
    ["Executors", (c) => c.executors, "number"],
    ["Tasks", (c) => c.tasks, "number"],
    ["In", (c) => (c.live && !c.spout ? rate(c.live.execute_rate) : "–"), "number"],
    ["Out", (c) => (c.live ? rate(c.live.emit_rate) : "–"), "number"],
    ["Latency", (c) => latency(c.live), "number"],
    ["Executed", (c) => (c.spout ? "–" : count(c.executed)), "number"],
    ["Emitted", (c) => count(c.emitted), "number"],
    ["Acked", (c) => count(c.acked), "number"],
    ["Failed", (c) => failures(c.failed, count), "number"],
    ["Pending", (c) => count(c.pending + c.held + (c.retrying ?? 0)), "number"],
    ...(rows.some((c) => c.state_in_memory || c.state_on_disk) ? state : []),
  ]);
}

/** @param {Api.Topology} t @param {string} only A component, or "" for all. */
export function ownMetricTable(t, only) {
  const rows = t.components.filter((c) => !only || c.id === only).flatMap((c) =>
    [...Object.entries(c.counters ?? {}), ...Object.entries(c.gauges ?? {})].map(([name, value]) => ({ id: c.id, name, value })));
  if (!rows.length) return empty("No counters or gauges. Metrics that a component defines appear here.");
  return table("Metrics", rows, (m) => `${m.id} ${m.name}`, [
    ["Component", (m) => h("span.name", {}, m.id)],
    ["Metric", (m) => m.name],
    ["Value", (m) => (Number.isInteger(m.value) ? count(m.value) : String(Number(m.value.toPrecision(6)))), "wide"],
  ]);
}

/** @param {Api.Metrics | undefined} metrics @param {string} only A component, or "" for all. */
export function taskTable(metrics, only) {
  const rows = (metrics?.components ?? []).filter((c) => !only || c.id === only).flatMap((c) => {
    const loads = (c.tasks ?? []).map((task) => (c.spout ? task.emit_rate : task.execute_rate));
    const total = loads.reduce((sum, load) => sum + load, 0);
    const most = Math.max(...loads);
    return loads.map((load, i) => {
      const hot = loads.length > 1 && load >= 10 && load >= (skewed * (total - load)) / (loads.length - 1);
      return { ...c.tasks[i], component: c, load, hot, share: load / total || 0, length: load / most };
    });
  });
  if (!rows.length) return empty(metrics ? "No task is running." : "Loading…");
  return [
    table("Tasks", rows.slice(0, maxRows), (task) => task.id, [
      ["Component", (task) => h("span.name", {}, task.component.id)],
      ["Task", (task) => task.id, "number"],
      ["Worker", (task) => [task.node, task.pid > 0 && h("span.muted", {}, ` pid ${task.pid}`)]],
      ["Share of the component's load", (task) => meter(task.length, [percent(task.share), task.hot && badge("warn", "skew")], task.hot ? "hot" : ""), "long"],
      ["Time", timeCell],
      ["In", (task) => (task.component.spout ? "–" : rate(task.execute_rate)), "number"],
      ["Out", (task) => rate(task.emit_rate), "number"],
      ["Failing", (task) => failures(task.fail_rate, rate), "number"],
      ["Executed", (task) => (task.component.spout ? "–" : count(task.executed)), "number"],
      ["Emitted", (task) => count(task.emitted), "number"],
    ]),
    rows.length > maxRows && empty(`There are ${count(rows.length - maxRows)} more. Choose a component to see all of its tasks.`),
  ];
}

/** @param {Api.Topology} t */
export function workerTable(t) {
  if (!t.workers.length) return empty("No worker is running.");
  return table("Workers", t.workers, (w) => `${w.node} ${w.pid}`, [
    ["Node", (w) => h("span.name", {}, w.node)],
    ["PID", (w) => w.pid, "number"],
    ["Executors", (w) => executorList(w.executors), "wide"],
  ]);
}

/** @param {Api.TaskError[]} errors */
export function errorList(errors) {
  if (!errors.length) return empty("No errors.");
  // Errors take turns at being the latest, and rows that swap every second cannot be read.
  const steady = errors.toSorted((a, b) => Math.floor(Date.parse(b.time) / 60_000) - Math.floor(Date.parse(a.time) / 60_000) || a.message.localeCompare(b.message));
  return table("Errors", steady, (e) => `${e.component} ${e.task} ${e.message}`, [
    ["Where", (e) => [h("span.name", {}, e.component ?? "worker"), e.task ? h("span.muted", {}, ` task ${e.task}`) : null]],
    ["Error", (e) => [h("div.mono.verbatim", {}, e.message), e.stack && h("details", {}, h("summary", {}, "Stack"), h("pre.verbatim", {}, e.stack))], "wide"],
    ["Seen", (e) => counted(e.count, "time"), "number"],
    ["Last", (e) => ago(e.time), "number"],
  ]);
}
