// Charts of a topology's last minutes. The pointer or the arrow keys pick a time, whose values all the legends then show.
import { h, redraw } from "./dom.js";
import { bytes, clock, compact, duration, rate } from "./format.js";

/** @typedef {{name: string, tone: string, of: (sample: Api.Sample) => number | undefined}} Series */
/** @typedef {{title: string, unit: (n: number) => string, series: Series[], absent: string, aside?: (sample: Api.Sample) => string}} Chart */

const leastSpan = 60_000;
/** Lines break where samples are missing for longer than this. */
const longestGap = 15_000;

/** @type {Record<string, Chart>} */
const kinds = {
  throughput: {
    title: "Throughput", unit: rate, absent: "",
    series: [
      { name: "input", tone: "first", of: (s) => s.input_rate },
      { name: "executed", tone: "second", of: (s) => s.execute_rate },
      { name: "failed", tone: "failure", of: (s) => s.fail_rate },
    ],
  },
  latency: {
    title: "Latency", unit: duration, absent: "No record has been acked in the last few minutes.",
    series: [
      { name: "p50", tone: "first", of: (s) => s.latency?.p50_ms },
      { name: "p90", tone: "second", of: (s) => s.latency?.p90_ms },
      { name: "p99", tone: "third", of: (s) => s.latency?.p99_ms },
    ],
  },
  lag: { title: "Lag", unit: compact, absent: "No spout reports how far behind it is.", series: [{ name: "unread", tone: "first", of: (s) => s.lag }] },
  eventTime: { title: "Event-time lag", unit: duration, absent: "", series: [{ name: "behind the clock", tone: "first", of: (s) => s.watermark_lag_ms }] },
  checkpoints: {
    title: "Checkpoints", unit: duration, absent: "No checkpoint was taken in the last few minutes.",
    series: [{ name: "took", tone: "first", of: (s) => s.checkpoint_ms }],
    aside: (s) => (s.checkpoint_bytes === undefined ? "" : `wrote ${bytes(s.checkpoint_bytes)}`),
  },
};

/** A round number at or above n, whose half is round too. @param {number} n */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= n * 1.05) ?? (n * 1.05 <= 10 * power ? 10 : 12));
}

/** @param {Chart} chart @param {Api.Sample[]} samples */
const valuesOf = (chart, samples) => chart.series.flatMap(({ of }) => samples.map(of)).filter((n) => n !== undefined);

export function charts() {
  /** @type {number | undefined} The time that was picked. */
  let picked;
  /** @param {number | undefined} time */
  const pick = (time) => {
    picked = time;
    redraw();
  };

  /** @param {Chart} chart @param {Api.Sample[]} samples */
  function view(chart, samples) {
    const values = valuesOf(chart, samples);
    /** @param {...import("./dom.js").Content} body */
    const frame = (...body) => h("section.card.chart", { key: chart.title, "aria-label": chart.title }, h("h2", {}, chart.title), body);
    if (!values.length) return frame(h("p.empty", {}, samples.length ? chart.absent : "No metrics yet."));

    const times = samples.map((sample) => Date.parse(sample.time));
    const end = times[times.length - 1];
    const start = Math.min(times[0], end - leastSpan);
    const top = ceiling(Math.max(...values, 0));
    const x = (/** @type {number} */ time) => (100 * (time - start)) / (end - start);
    const wanted = picked ?? end;
    const at = times.reduce((best, time, i) => (Math.abs(time - wanted) < Math.abs(times[best] - wanted) ? i : best), 0);

    const lines = chart.series.map(({ of, tone }, order) => {
      /** @type {[number, number][][]} */
      const runs = [];
      samples.forEach((sample, i) => {
        const value = of(sample);
        if (value === undefined) return;
        if (i === 0 || of(samples[i - 1]) === undefined || times[i] - times[i - 1] > longestGap) runs.push([]);
        runs[runs.length - 1].push([x(times[i]), 100 - (100 * Math.max(value, 0)) / top]);
      });
      const through = (/** @type {[number, number][]} */ run) => `M${run.map((point) => point.map((n) => n.toFixed(2))).join("L")}h0`;
      return h("g", { class: tone },
        order === 0 && h("path.area", { d: runs.map((run) => `${through(run)}V100H${run[0][0]}z`).join("") }),
        h("path.line", { d: runs.map(through).join("") }));
    });
    /** @param {PointerEvent} event */
    const onpointermove = (event) => {
      const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      pick(start + ((end - start) * (event.clientX - left)) / width);
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) pick(times[at + step] ?? times[at]);
    };
    const release = () => pick(undefined);
    return frame(
      h("div.legend", {},
        chart.series.map(({ name, tone, of }) => {
          const value = of(samples[at]);
          return h("span", {}, h("i", { class: tone }), name, h("b", {}, value === undefined ? "–" : chart.unit(value)));
        }),
        chart.aside && h("span", {}, chart.aside(samples[at]))),
      h("div.axes", {},
        h("div.scale", {}, [top, top / 2, 0].map((n) => h("span", {}, n ? chart.unit(n) : "0"))),
        h("div.plot", { tabindex: 0, role: "img", "aria-label": `${chart.title} over time; the arrow keys pick a time`, onpointermove, onkeydown, onpointerleave: release, onblur: release },
          h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
            h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
            lines.toReversed(),
            picked !== undefined && h("path.cursor", { d: `M${x(times[at])},0V100` }))),
        h("div.times", {}, h("span", {}, clock(start)), picked !== undefined && h("b", {}, clock(times[at])), h("span", {}, clock(end)))));
  }

  /** @param {Api.Sample[]} samples @param {Api.Topology} topology */
  return (samples, topology) => {
    const lags = [kinds.lag, kinds.eventTime].filter((chart) => valuesOf(chart, samples).length);
    const checkpoints = topology.checkpoint ? kinds.checkpoints : { ...kinds.checkpoints, absent: `This topology is ${topology.guarantee}, and takes no checkpoints.` };
    return h("div.charts", {}, [kinds.throughput, kinds.latency, ...(lags.length ? lags : [kinds.lag]), checkpoints].map((chart) => view(chart, samples)));
  };
}
