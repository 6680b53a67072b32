// Samples a component's live tuples: once on opening, and again on request.
import { call, topologyPath } from "./api.js";
import { h, redraw } from "./dom.js";
import { clock, counted } from "./format.js";
import { Source } from "./source.js";
import { button, empty, loaded, table } from "./widgets.js";

/** @param {[name: string, json: string][]} fields */
export const fieldList = (fields) =>
  h("div.fields.mono", {}, fields.map(([name, json]) => h("span.verbatim", {}, h("span.muted", {}, `${name} `), json)));

/** @param {string} name @param {string} component @returns {import("./details.js").Panel} */
export function tuples(name, component) {
  if (!component) return { view: () => empty("Choose a component, here or in the graph, to sample its tuples.") };
  /** @type {Source<Api.Tap>} */
  const source = new Source(() => call("GET", `${topologyPath(name)}/tap/${component}?count=20&wait=2s`, { limit: 10_000 }));
  const sample = () => {
    source.refresh();
    redraw();
  };
  return {
    refresh: () => void (source.value ?? source.error ?? sample()),
    view: () => [
      h("div.toolbar", {},
        h("span.muted", { role: "status" }, source.loading ? "Sampling…" : source.value && `${counted(source.value.tuples?.length ?? 0, "tuple")}, sampled at ${clock(source.received)}`),
        button("Sample again", sample)),
      loaded(source, (tap) => !tap.tuples?.length ? empty(`No tuple passed ${component} in two seconds.`) : table("Tuples", tap.tuples, (_, i) => i, [
        ["Time", (tuple) => clock(tuple.time)],
        ["Task", (tuple) => tuple.task, "number"],
        ["Stream", (tuple) => tuple.stream],
        ["Values", (tuple) => fieldList(tuple.values.map((json, i) => [tuple.fields?.[i] ?? String(i), json])), "wide"],
      ])),
    ],
  };
}
