// Formats numbers, sizes and times for people to read.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => (n > 0 && n < 0.01 ? "<0.01" : short.format(n < 100 ? Number(n.toPrecision(2)) : n).replace("K", "k"));

/** @param {number} n */
export const rate = (n) => `${compact(n)}/s`;

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n @param {[number, string][]} units From the largest. */
function scaled(n, units) {
  const [size, unit] = units.find(([size]) => Math.abs(n) >= size) ?? units[units.length - 1];
  return n === 0 ? "0" : `${(n / size).toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}

/** @param {number} ms */
export const duration = (ms) => scaled(ms, [[864e5, "d"], [36e5, "h"], [6e4, "min"], [1e3, "s"], [1, "ms"], [1e-3, "µs"]]);

/** @param {number} n */
export const bytes = (n) => (n < 1024 ? `${Math.round(n)} B` : scaled(n, [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]]));

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** The time of day, with the date unless it is today's. @param {string} time */
export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? clock(time) : `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(time)}`;
}

/** @param {string} time */
export function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [size, unit] = seconds < 60 ? [1, "s"] : seconds < 3600 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {Record<string, number>} executors */
export const executorList = (executors) => Object.entries(executors).map(([id, n]) => `${n} ${id}`).join(", ");
