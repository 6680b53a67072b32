// The pieces that several pages are made of.
import { h } from "./dom.js";
import { percent } from "./format.js";

/** @import {Content} from "./dom.js" */

const icons = {
  good: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13M5.2 8.2l2 2 3.6-4",
  info: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13M8 7.5V11M8 5v.1",
  warn: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  bad: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13M8 4.8v3.7M8 11v.1",
  sun: "M8 11a3 3 0 1 0 0-6 3 3 0 0 0 0 6M8 1v1M8 14v1M1 8h1M14 8h1M3 3l.8.8M12.2 12.2l.8.8M3 13l.8-.8M12.2 3.8l.8-.8",
  moon: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7",
};

/** @param {keyof icons} name */
export const icon = (name) => h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: icons[name] }));

/** @param {string} title @param {Content} tools @param {...Content} body */
export const card = (title, tools, ...body) =>
  h("section.card", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title), tools), body);

/** @param {"good" | "info" | "warn" | "bad"} tone @param {...Content} text */
export const notice = (tone, ...text) => h("div.notice", { class: tone }, icon(tone), h("div", {}, text));

/** Sets the commands that a sentence quotes as code. @param {string} text */
export const withCommands = (text) => text.split(/`(gale [^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** @param {string} tone @param {string} text */
export const badge = (tone, text) => h("span.badge", { class: tone }, text);

/** @param {...Content} text */
export const empty = (...text) => h("p.empty", {}, text);

/** @param {string} label @param {() => void} onclick @param {string} [kind] */
export const button = (label, onclick, kind) => h("button.button", { key: label, type: "button", class: kind, onclick }, label);

/** @param {string} name */
export const topologyAddress = (name) => `#/topologies/${encodeURIComponent(name)}`;

/** @type {Record<string, string>} */
const statusTones = { active: "good", starting: "info", rebalancing: "info", inactive: "warn", failed: "bad" };

/** @param {string} status */
export const statusBadge = (status) => badge(statusTones[status] ?? "plain", status);

/** @param {Api.Summary} topology */
export const hasEnded = (topology) => ["finished", "failed", "killed"].includes(topology.status);

/** @param {Api.Finding} finding @param {Api.Summary} topology */
export function findingTone(finding, topology) {
  if (finding.trouble) return topology.status === "failed" ? "bad" : "warn";
  return finding.kind === "healthy" ? "good" : "info";
}

/**
 * Shows a source's value, or why there is none. That no node answers is said once, above the page.
 * @template T
 * @param {import("./source.js").Source<T>} source
 * @param {(value: T) => Content} view
 */
export function loaded({ value, error }, view) {
  const refused = error && error.status !== 0;
  return [refused && notice("bad", withCommands(error.message)), value !== undefined ? view(value) : !refused && empty(error ? "No node answers." : "Loading…")];
}

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Content, kind?: string]} Column
 */

/**
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(row: Row, index: number) => string | number} key
 * @param {Column<Row>[]} columns
 */
export function table(label, rows, key, columns) {
  const head = h("tr", {}, columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)));
  const body = rows.map((row, i) => h("tr", { key: key(row, i) }, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))));
  return h("div.scroller", { key: label }, h("table", { "aria-label": label }, h("thead", {}, head), h("tbody", {}, body)));
}

/** A bar that is filled to a share. @param {number} share @param {Content} label @param {string} [tone] */
export const meter = (share, label, tone) =>
  h("span.metered", {}, h("span.bar", {}, h("i", { class: tone, style: { width: `${100 * Math.min(share || 0, 1)}%` } })), h("span", {}, label));

export const timeShares = /** @type {const} */ (["busy", "blocked", "idle"]);

/** @param {Api.Activity} activity */
export const isMeasured = (activity) => activity.busy + activity.blocked + activity.idle > 0;

/** @param {Api.Activity} activity */
export const timeText = (activity) => (isMeasured(activity) ? timeShares.map((name) => `${percent(activity[name])} ${name}`).join(", ") : "not running");

/** @param {Api.Activity} activity */
export function mainShare(activity) {
  const name = timeShares.reduce((most, name) => (activity[name] > activity[most] ? name : most));
  return isMeasured(activity) ? `${percent(activity[name])} ${name}` : "–";
}

/** @param {Api.Activity} activity */
export const timeBar = (activity) =>
  h("span.bar", { role: "img", "aria-label": timeText(activity), title: timeText(activity) },
    timeShares.map((name) => h("i", { class: name, style: { width: `${100 * activity[name]}%` } })));

/** @param {Api.Activity} activity */
export const timeCell = (activity) => h("span.metered", {}, timeBar(activity), h("span", {}, mainShare(activity)));
