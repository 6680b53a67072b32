// A topology's dead letters, a page at a time.
import { call, topologyPath } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { mayChange } from "./session.js";
import { Source } from "./source.js";
import { fieldList } from "./tuples.js";
import { button, empty, hasEnded, loaded, table } from "./widgets.js";

const pageSize = 25;
const longestValue = 2000;

/** Keeps the digits of a number that a double would print otherwise, such as 1.50. @param {string} _ @param {unknown} value @param {{source: string}} [context] */
const reviver = (_, value, context) =>
  (typeof value === "number" && context && context.source !== String(value) && JSON.rawJSON?.(context.source)) || value;

/** @param {unknown} value */
function shown(value) {
  const json = JSON.stringify(value);
  return json.length > longestValue ? `${json.slice(0, longestValue)}…` : json;
}

/** @param {string} name @returns {import("./details.js").Panel} */
export function letters(name) {
  const path = `${topologyPath(name)}/dead-letters`;
  /** Where the wanted page starts, and each page before it. A page of large tuples is short. */
  const starts = [0];
  /** The latest number of letters in the status. A page is read again at once if that differs from its own. */
  let total = 0;
  const source = new Source(async () => {
    const offset = starts[starts.length - 1];
    /** @type {Api.DeadLetters} */
    const page = await call("GET", `${path}?offset=${offset}&limit=${pageSize}`, { reviver, limit: 15_000 });
    if (offset >= page.total) starts.length = 1;
    const rows = page.letters.map((letter) => ({ ...letter, fields: fieldList(Object.entries(letter.values ?? {}).map(([field, value]) => [field, shown(value)])) }));
    return { offset, total: page.total, rows };
  });
  const refresh = () => source.refresh(source.value?.total === total && source.value.offset === starts.at(-1) ? 5 : 0);

  const replay = () => ask({
    title: `Replay the dead letters of ${name}?`, verb: "Replay", body: h("p", {}, "All of them are retried. Those that still fail are stored here again."),
    act: () => call("POST", `${path}/replay`),
  });
  const discard = () => ask({
    title: `Discard the dead letters of ${name}?`, verb: "Discard", grave: true, body: h("p", {}, "All of them are deleted. This cannot be undone."),
    act: () => call("DELETE", path),
  });

  /** @param {Api.Topology} t */
  function view(t) {
    total = t.dead_letters;
    if (!total) return empty("No dead letters.");
    return loaded(source, ({ offset, total, rows }) => [
      h("div.toolbar", {},
        h("span.muted", {}, `${count(offset + 1)} to ${count(offset + rows.length)} of ${count(total)}, oldest first`),
        t.replay?.running && h("span.muted", {}, `Replayed ${count(t.replay.done)} of ${count(t.replay.total)}`),
        offset > 0 && button("Older", () => {
          if (starts.at(-1) === offset) starts.pop();
          refresh();
        }),
        offset + rows.length < total && button("Newer", () => {
          if (starts.at(-1) === offset) starts.push(offset + rows.length);
          refresh();
        }),
        mayChange(t) && [!hasEnded(t) && button("Replay all", replay), button("Discard all", discard, "danger")]),
      table("Dead letters", rows, (_, i) => offset + i, [
        ["Time", (letter) => moment(letter.time)],
        ["From", (letter) => letter.source],
        ["Failed in", (letter) => letter.bolt ?? "–"],
        ["Attempts", (letter) => letter.attempts, "number"],
        ["Values and error", (letter) => [letter.fields, h("div.mono.verbatim.alarm", {}, letter.error),
          letter.not_replayed && h("div.muted", {}, `Cannot be replayed: ${letter.not_replayed}`)], "wide"],
      ]),
    ]);
  }
  return { refresh, view };
}
