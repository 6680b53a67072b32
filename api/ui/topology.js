// The topology page: its diagnosis, graph and charts, above the details.
import { actions } from "./actions.js";
import { call, topologyPath } from "./api.js";
import { charts } from "./charts.js";
import { details } from "./details.js";
import { h } from "./dom.js";
import { ago, bytes, counted } from "./format.js";
import { graph } from "./graph.js";
import { Source } from "./source.js";
import { empty, findingTone, hasEnded, loaded, notice, statusBadge, withCommands } from "./widgets.js";

/** @param {string} name @param {URLSearchParams} query @returns {Page} */
export function topologyPage(name, query) {
  /** @type {Source<Api.Topology>} */
  const status = new Source(() => call("GET", topologyPath(name)));
  /** @type {Source<Api.Metrics>} */
  const metrics = new Source(() => call("GET", `${topologyPath(name)}/metrics`));
  const below = details(name, query);
  const graphView = graph(below.toggle);
  const chartsView = charts();
  return {
    title: name,
    refresh() {
      status.refresh();
      metrics.refresh();
      below.refresh();
    },
    view() {
      if (status.error?.status === 404) return empty(`There is no topology called ${name}. `, h("a", { href: "#/" }, "Go to the cluster"));
      return loaded(status, (t) => [
        heading(t),
        diagnosis(t, metrics.value?.diagnosis ?? t.diagnosis ?? []),
        graphView(metrics, t, below.component()),
        (!hasEnded(t) || Boolean(metrics.value?.history?.length)) && chartsView(metrics.value?.history ?? [], t),
        below.view(t, metrics.value),
      ]);
    },
  };
}

/** @param {Api.Topology} t */
function heading(t) {
  const facts = [
    t.guarantee,
    counted(t.workers.length, "worker"),
    t.checkpoint?.id ? `checkpoint ${t.checkpoint.id}, of ${bytes(t.checkpoint.bytes)}` : "",
    t.checkpoint?.rollbacks ? counted(t.checkpoint.rollbacks, "rollback") : "",
    `submitted ${ago(t.submitted)} by ${t.owner}`,
  ];
  return h("div.heading", {},
    h("div", {},
      h("div.titled", {}, h("h1", {}, t.name), h("span", { id: "status", role: "status" }, statusBadge(t.status))),
      h("p.muted", {}, facts.filter(Boolean).join("  ·  "))),
    actions(t));
}

/** @param {Api.Topology} t @param {Api.Finding[]} findings */
function diagnosis(t, findings) {
  // A finding quotes only the start of a long reason, so the reason is shown too unless one has all of it.
  const { reason } = t;
  return h("div.card.diagnosis", { role: "group", "aria-label": "Diagnosis" },
    t.draining && notice("info", "The workers are finishing pending records."),
    reason && !findings.some((finding) => finding.text.includes(reason)) && notice(t.status === "failed" ? "bad" : "warn", withCommands(reason)),
    findings.map((finding) => notice(findingTone(finding, t), withCommands(finding.text))),
    t.notes?.map((note) => notice("info", withCommands(note))));
}
