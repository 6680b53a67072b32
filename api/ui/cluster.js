// The cluster page: topologies, nodes and events.
import { call, topologyPath } from "./api.js";
import { h } from "./dom.js";
import { ago, count, rate } from "./format.js";
import { cluster } from "./frame.js";
import { maySubmit } from "./session.js";
import { Source } from "./source.js";
import { timeline } from "./timeline.js";
import { badge, card, empty, findingTone, hasEnded, icon, loaded, meter, notice, statusBadge, table, topologyAddress, withCommands } from "./widgets.js";

/** How many topologies are asked for their metrics each second. The others wait their turn. */
const askedAtOnce = 4;

/** @param {Api.Summary} t */
const stateOf = (t) => `${t.id} ${t.status}`;

/** @returns {Page} */
export function clusterPage() {
  /** @type {Map<string, Source<Api.Metrics>>} The metrics of live and failed topologies, by id and status. */
  let sources = new Map();
  const events = timeline();
  const list = new Source(async () => {
    /** @type {Api.List} */
    const { topologies } = await call("GET", "/topologies");
    /** @param {Api.Summary} t */
    const sourceOf = (t) => sources.get(stateOf(t)) ?? new Source(() => call("GET", `${topologyPath(t.name)}/metrics?history=false`));
    const watched = topologies.filter((t) => !hasEnded(t) || t.status === "failed");
    sources = new Map(watched.map((t) => [stateOf(t), sourceOf(t)]));
    const due = watched.filter((t) => !hasEnded(t) || !sourceOf(t).value).map(sourceOf);
    for (const source of due.sort((a, b) => a.asked - b.asked).slice(0, askedAtOnce)) source.refresh(2);
    return topologies.toSorted((a, b) => Number(hasEnded(a)) - Number(hasEnded(b)));
  });
  return {
    title: "Cluster",
    refresh() {
      list.refresh();
      events.refresh();
    },
    view: () => [
      h("div.heading", {}, h("h1", {}, "Cluster"), maySubmit() && h("a.button.primary", { href: "#/submit" }, "Submit a topology")),
      cluster.value?.scheduler_error && notice("bad", `No worker can be scheduled or moved: ${cluster.value.scheduler_error}`),
      cluster.value && tiles(cluster.value, list.value),
      h("div.columns", {},
        h("div.stack", {},
          card("Topologies", null, loaded(list, (topologies) => topologyTable(topologies, (t) => sources.get(stateOf(t))?.value))),
          card("Nodes", null, loaded(cluster, nodeTable))),
        card("Events", null, events.view())),
    ],
  };
}

/** @param {Api.Cluster} view @param {Api.Summary[] | undefined} topologies */
function tiles(view, topologies) {
  const alive = view.nodes.filter((node) => node.alive);
  const slots = alive.reduce((sum, node) => sum + node.slots, 0);
  const used = alive.reduce((sum, node) => sum + node.slots_used, 0);
  const dead = view.nodes.length - alive.length;
  const failed = topologies?.filter((t) => t.status === "failed").length;
  /** @param {string} label @param {string} figure @param {string} detail @param {boolean} [trouble] */
  const tile = (label, figure, detail, trouble) =>
    h("div.card.tile", { "data-tile": label }, h("dt", {}, label), h("dd.figure", {}, figure), h("dd", { class: trouble ? "alarm" : "muted" }, detail));
  return h("dl.tiles", {},
    tile("Leader", view.leader || "None", `term ${view.term}`, !view.leader),
    tile("Nodes alive", `${alive.length} of ${view.nodes.length}`, dead ? `${dead} dead` : `${view.nodes.filter((node) => node.voter).length} voting`, dead > 0),
    tile("Slots in use", `${used} of ${slots}`, `${view.scheduler} scheduler`),
    tile("Live topologies", topologies ? count(topologies.filter((t) => !hasEnded(t)).length) : "–",
      `${topologies?.filter(hasEnded).length ?? 0} ended${failed ? `, of which ${failed} failed` : ""}`, Boolean(failed)));
}

/** @param {Api.Summary[]} topologies @param {(t: Api.Summary) => Api.Metrics | undefined} metricsOf */
function topologyTable(topologies, metricsOf) {
  if (!topologies.length) {
    return empty("No topologies yet. ", maySubmit() && [h("a", { href: "#/submit" }, "Submit a spec"), ", or run ", h("code", {}, "gale submit"), "."]);
  }
  /** @param {Api.Metrics | undefined} metrics */
  const input = (metrics) => (metrics ? rate(metrics.components.reduce((sum, c) => sum + (c.spout ? c.emit_rate : 0), 0)) : "–");
  /** @param {Api.Summary} t */
  const verdict = (t) => {
    const finding = metricsOf(t)?.diagnosis?.[0];
    if (!finding) return null;
    const tone = findingTone(finding, t);
    return h("span.verdict", { class: tone, title: finding.text }, icon(tone), h("span", {}, withCommands(finding.text)));
  };
  return table("Topologies", topologies, (t) => t.id, [
    ["Name", (t) => h("a.name", { href: topologyAddress(t.name) }, t.name)],
    ["Status", (t) => statusBadge(t.status)],
    ["Input", (t) => input(metricsOf(t)), "number"],
    ["Diagnosis", verdict, "wide"],
    ["Owner", (t) => t.owner],
    ["Submitted", (t) => ago(t.submitted), "number"],
  ]);
}

/** @param {Api.Cluster} view */
function nodeTable(view) {
  /** @param {Api.Node} node */
  const details = (node) => [
    Object.entries(node.labels ?? {}).map(([name, value]) => h("span.chip", {}, `${name}=${value}`)),
    node.waiting && h("div.muted", {}, node.waiting),
  ];
  return table("Nodes", view.nodes, (node) => node.id, [
    ["Name", (node) => h("span.name", {}, node.name)],
    ["State", (node) => [node.alive ? badge("good", "alive") : badge("bad", "dead"), node.departure && badge("warn", node.departure)]],
    ["Role", (node) => (node.name === view.leader ? badge("info", "leader") : node.voter ? "voter" : "non-voter")],
    ["Slots", (node) => meter(node.slots_used / node.slots, `${node.slots_used} of ${node.slots}`)],
    ["API", (node) => [h("span.mono", {}, node.api), details(node)], "wide"],
    ["PID", (node) => node.pid || "–", "number"],
  ]);
}
