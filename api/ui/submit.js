// The page that takes a spec, and marks the line that is at fault.
import { call } from "./api.js";
import { drawNow, h, redraw } from "./dom.js";
import { counted, executorList } from "./format.js";
import { maySubmit, session } from "./session.js";
import { button, card, empty, notice, table, topologyAddress } from "./widgets.js";

const maxSpec = 1 << 20;
/** A spec that names a program has the node run it, which may take a while. */
const limit = 120_000;

const example = `name: numbers
workers: 2
spouts:
  - id: numbers
    type: sequence
    with: {rate: 1000}
bolts:
  - id: digit
    type: map
    parallelism: 2
    with: {fields: [{name: digit, expr: n % 10}]}
    inputs: [{from: numbers}]
  - id: count
    type: count
    parallelism: 4
    inputs: [{from: digit, grouping: fields, fields: [digit]}]
`;

/** It outlasts the page, so that a look at the cluster loses no edits. It may hold secrets, so it is for one token and is never stored. */
let spec = example;
let writtenWith = "";

/** @returns {Page} */
export function submitPage() {
  if (writtenWith !== session.token) [spec, writtenWith] = [example, session.token];
  /** @type {{refusal?: string, line?: number, plan?: Api.Plan}} */
  let outcome = {};
  let busy = false;

  /** @param {string} path @param {(reply: any) => void} then */
  async function post(path, then) {
    if (busy) return;
    [busy, outcome] = [true, {}];
    redraw();
    try {
      then(await call("POST", path, { body: spec, limit }));
    } catch (error) {
      const { message, line } = /** @type {import("./api.js").Failure} */ (error);
      outcome = { refusal: message, line };
    }
    busy = false;
    drawNow();
    if (outcome.line) goToLine(outcome.line);
  }
  const check = () => post("/plans", (plan) => (outcome = { plan }));
  const submit = () => post("/topologies", ({ name }) => (location.hash = topologyAddress(name)));

  /** @param {Event} event */
  async function open(event) {
    const input = /** @type {HTMLInputElement} */ (event.target);
    const file = input.files?.[0];
    if (!file) return;
    if (file.size > maxSpec) outcome = { refusal: `${file.name} is larger than a spec can be, which is 1 MiB` };
    else [spec, outcome] = [await file.text(), {}];
    input.value = "";
    redraw();
  }

  function editor() {
    const lines = spec.split("\n").length;
    /** @param {Event} event */
    const oninput = (event) => {
      spec = /** @type {HTMLTextAreaElement} */ (event.target).value;
      outcome = { refusal: outcome.refusal }; // The message stays while it is acted on, but its line may move.
      drawNow();
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit());
    return h("div.editor", {},
      outcome.line && h("div.fault", { "data-line": outcome.line, style: { "--line-number": outcome.line } }),
      h("pre.gutter", { "aria-hidden": true }, Array.from({ length: lines }, (_, i) => i + 1).join("\n")),
      h("textarea", {
        id: "spec", value: spec, rows: Math.max(lines + 1, 18), wrap: "off", spellcheck: "false", autocapitalize: "off", oninput, onkeydown,
        "aria-label": "The spec, in YAML or JSON", "aria-invalid": Boolean(outcome.refusal), "aria-describedby": "refusal",
      }));
  }

  function view() {
    if (!maySubmit()) return empty(session.identity ? "A viewer's token cannot submit." : "Loading…");
    const picker = h("label.button", {}, "Open a file", h("input.unseen", { type: "file", accept: ".yaml,.yml,.json", onchange: open }));
    return [
      h("div.heading", {}, h("h1", {}, "Submit a topology")),
      h("div.columns", {},
        card("Spec", picker, editor(),
          h("footer", { "aria-busy": busy },
            h("div", { id: "refusal", role: "alert" }, outcome.refusal && notice("bad", outcome.refusal)),
            h("div.buttons", {}, button("Check", check), button("Submit", submit, "primary")))),
        card("Plan", null, h("div", { role: "status" }, outcome.plan ? planView(outcome.plan) : help()))),
    ];
  }
  return { title: "Submit", refresh() {}, view };
}

/** @param {number} line */
function goToLine(line) {
  const area = document.querySelector("textarea");
  const start = area?.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0) ?? 0;
  area?.focus({ preventScroll: true });
  area?.setSelectionRange(start, start);
  document.querySelector(".fault")?.scrollIntoView({ block: "center" });
}

const help = () =>
  h("div.prose", {},
    h("p", {}, h("strong", {}, "Check"), " finds a spec's errors and shows where it would run, without starting it."),
    h("p", {}, "A spec is YAML or JSON, and its paths must be absolute. ", h("code", {}, "gale components"), " lists the types and their settings."),
    h("p", {}, "A Go program, or a spec with a folder of resources, needs ", h("code", {}, "gale submit"), "."));

/** @param {Api.Plan} plan */
const planView = (plan) => [
  notice("good", `The spec is valid, and ${plan.name} would have ${counted(plan.workers?.length ?? 0, "worker")}.`),
  plan.reason && notice("warn", plan.reason),
  plan.replaces && notice("warn", "A running topology has this name, so a submit is refused until that has ended."),
  plan.disturbs?.map((other) => notice("warn", `It would ${other.evicted ? "stop" : "move"} ${counted(other.executors, "executor")} of ${other.name}.`)),
  plan.workers?.length > 0 && table("Workers", plan.workers, (_, i) => i, [["Node", (w) => w.node], ["Executors", (w) => executorList(w.executors), "wide"]]),
];
