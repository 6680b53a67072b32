// Follows the logs of a topology's workers.
import { call, topologyPath } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { Source } from "./source.js";
import { empty, loaded, notice } from "./widgets.js";

const kept = 500;

/** @param {string} name @param {string} component @returns {import("./details.js").Panel} */
export function logs(name, component) {
  /** @type {(Api.LogLine & {key: number})[]} */
  let lines = [];
  let after = "";
  let seen = 0;
  const source = new Source(async () => {
    const query = new URLSearchParams({ limit: String(kept), ...(component && { component }), ...(after && { after }) });
    /** @type {Api.Logs} */
    const reply = await call("GET", `${topologyPath(name)}/logs?${query}`, { limit: 10_000 });
    lines = [...(after ? lines : []), ...(reply.lines ?? []).map((line) => ({ ...line, key: seen++ }))].slice(-kept);
    // A busy log would never be caught up with, so start again from its latest lines.
    after = after && reply.more ? "" : reply.cursor;
    return reply;
  });

  /** @param {typeof lines[0]} line */
  const row = (line) =>
    h("div.entry", { key: line.key },
      h("time.muted", { datetime: line.time }, moment(line.time)),
      h("span.level", { "data-level": line.level }, line.level),
      h("span.muted", {}, line.node),
      h("span.verbatim", {},
        line.component && h("b", {}, line.component, line.task ? `[${line.task}] ` : " "),
        line.message,
        line.details && h("span.muted", {}, ` ${line.details}`)));

  return {
    refresh: () => source.refresh(),
    view: () => loaded(source, ({ missing }) => [
      missing?.length ? notice("warn", `There is no answer from ${missing.join(", ")}, so any logs there are left out.`) : null,
      lines.length ? h("div.log.mono", { tabindex: 0, role: "group", "aria-label": "Log lines" }, h("div", {}, lines.map(row))) : empty("Nothing has been logged."),
    ]),
  };
}
