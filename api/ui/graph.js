// The live graph: a button for each component, tinted by how it spends its time, over links that show their rates.
import { h, redraw } from "./dom.js";
import { rate } from "./format.js";
import { columnsOf, layOut } from "./layout.js";
import { button, card, icon, loaded, mainShare, timeBar, timeShares, timeText } from "./widgets.js";

/** @typedef {{from: string, to: string, rate: number, inputs: Api.Edge[]}} Link All the inputs that one component has from another. */

const roomy = { width: 196, height: 88, across: 120, down: 28 };
const dense = { width: 116, height: 54, across: 62, down: 18 };
const margin = 24;
/** Unless the user asks for it, the graph scrolls rather than get smaller than this. */
const leastLegible = 0.7;

/** @param {Api.Edge[]} edges */
function linksOf(edges) {
  /** @type {Map<string, Link>} */
  const links = new Map();
  for (const edge of edges) {
    const key = `${edge.from} ${edge.to}`;
    const link = links.get(key) ?? { from: edge.from, to: edge.to, rate: 0, inputs: [] };
    link.rate += edge.rate;
    link.inputs.push(edge);
    links.set(key, link);
  }
  return [...links.values()];
}

/** @param {Api.Edge} edge */
const groupingOf = (edge) => (edge.fields?.length ? `${edge.grouping} (${edge.fields.join(", ")})` : edge.grouping);

/** @param {(id: string) => void} select */
export function graph(select) {
  /** @type {number | "fit" | undefined} */
  let zoom;
  let scale = 1;
  /** @type {{shape: string, sizes: import("./layout.js").Sizes, layout: import("./layout.js").Layout} | undefined} */
  let placed;

  /** @param {string[]} ids @param {Link[]} links @param {number} room */
  function place(ids, links, room) {
    const shape = JSON.stringify([room, ids, links.map((link) => [link.from, link.to])]);
    if (placed?.shape !== shape) {
      const columns = Math.max(...columnsOf(ids, links).values()) + 1;
      const fits = ids.length <= 14 && (columns * (roomy.width + roomy.across) - roomy.across) * 0.85 <= room;
      const base = fits ? roomy : dense;
      const spare = (room - columns * base.width) / Math.max(columns - 1, 1);
      const sizes = { ...base, across: Math.max(base.across, Math.min(Math.floor(spare), 170)) };
      placed = { shape, sizes, layout: layOut(ids, links, sizes) };
    }
    return placed;
  }

  /** @param {Api.Metrics} metrics @param {Api.Topology} topology @param {string} selected */
  function picture(metrics, topology, selected) {
    const room = (document.querySelector("main > *")?.clientWidth ?? innerWidth) - 2 * margin - 2;
    const links = linksOf(metrics.edges ?? []);
    const { sizes, layout } = place(metrics.components.map((c) => c.id), links, room);
    const fit = Math.min(1, room / layout.width, (innerHeight * 0.75 - 2 * margin) / layout.height);
    scale = zoom === "fit" ? fit : (zoom ?? Math.max(fit, leastLegible));
    const fastest = links.reduce((most, link) => Math.max(most, link.rate), 1);

    /** @param {Link} link */
    const look = (link) => [link.rate > 0 && "flowing", selected && ([link.from, link.to].includes(selected) ? "near" : "far")].filter(Boolean).join(" ");
    const lines = links.map((link, i) => {
      const { x, y } = layout.boxes.get(link.to) ?? { x: 0, y: 0 };
      return h("g.link", { class: look(link) },
        h("path.line", { d: layout.routes[i].path, "stroke-width": (1.2 + 1.8 * Math.sqrt(link.rate / fastest)).toFixed(1) }),
        h("path.arrow", { d: `M${x + 1},${y + sizes.height / 2}l-9,-5v10z` }));
    });
    const labels = links.map((link, i) => {
      const { x, y } = layout.routes[i].label;
      return h("g.link", { class: look(link), "data-link": `${link.from} ${link.to}` },
        h("title", {}, link.inputs.map((e) => `${e.from} to ${e.to}, stream ${e.stream}, ${groupingOf(e)}: ${rate(e.rate)}`).join("\n")),
        h("text.rate", { x, y: y + (sizes.height === roomy.height ? -9 : 4) }, rate(link.rate)),
        sizes.height === roomy.height && h("text.grouping", { x, y: y + 18 }, link.inputs.length > 1 ? `${link.inputs.length} streams` : link.inputs[0].grouping));
    });
    const byID = new Map(metrics.components.map((c) => [c.id, c]));
    const boxes = [...layout.boxes].map(([id, corner]) => {
      const c = /** @type {Api.ComponentMetrics} */ (byID.get(id));
      const unhealthy = metrics.diagnosis?.some((finding) => finding.trouble && finding.component === id);
      const kind = `${c.type ?? ""} ${c.spout ? "spout" : "bolt"} × ${topology.components.find((other) => other.id === id)?.tasks ?? 0}`.trim();
      const style = { left: `${corner.x}px`, top: `${corner.y}px`, width: `${sizes.width}px`, height: `${sizes.height}px` };
      return h("button.box", {
        key: id, type: "button", class: unhealthy && "unhealthy", "data-component": id, "aria-pressed": id === selected, onclick: () => select(id),
        title: `${id}: ${kind}`, "aria-label": `${id}, ${kind}, ${timeText(c)}${unhealthy ? ", in trouble" : ""}`,
        style: { ...style, ...Object.fromEntries(timeShares.map((name) => [`--${name}-share`, c[name].toFixed(2)])) },
      },
        h("span.title", {}, h("span.name", {}, id), unhealthy && icon("warn")),
        h("span.kind", {}, kind),
        timeBar(c),
        h("span.activity", {}, h("span", {}, mainShare(c)), h("span.speed", {}, rate(c.spout ? c.emit_rate : c.execute_rate))));
    });
    const size = (/** @type {number} */ by) => ({ width: `${layout.width * by}px`, height: `${layout.height * by}px` });
    return h("div.graph", { class: sizes.height === dense.height && "dense", style: { padding: `${margin}px` } },
      h("div.extent", { style: size(scale) },
        h("div.canvas", { style: { ...size(1), transform: `scale(${scale})` } }, h("svg", { width: layout.width, height: layout.height }, lines, labels), boxes)));
  }

  /** @param {number | "fit"} to */
  function zoomTo(to) {
    zoom = typeof to === "number" ? Math.min(Math.max(to, 0.1), 2) : to;
    redraw();
  }
  /** @param {string} sign @param {string} label @param {number} by */
  const zoomButton = (sign, label, by) => h("button.button.quiet", { type: "button", "aria-label": label, title: label, onclick: () => zoomTo(scale * by) }, sign);
  const meanings = { busy: "Running its own code", blocked: "Waiting for the components downstream (backpressure)", idle: "Waiting for input" };

  /** @param {import("./source.js").Source<Api.Metrics>} source @param {Api.Topology} topology @param {string} selected */
  return (source, topology, selected) =>
    card("Graph",
      [
        h("div.legend", {}, timeShares.map((name) => h("span", { title: meanings[name] }, h("i", { class: name }), name))),
        h("div.zoom", {}, zoomButton("−", "Zoom out", 0.8), zoomButton("+", "Zoom in", 1.25), button("Fit", () => zoomTo("fit"), "quiet")),
      ],
      loaded(source, (metrics) => picture(metrics, topology, selected)));
}
