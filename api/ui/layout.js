// Places an acyclic graph in columns from left to right, with few crossings. It knows nothing of the document.

/** @typedef {{from: string, to: string}} Link */
/** @typedef {{width: number, height: number, across: number, down: number}} Sizes A box, and the gaps between boxes. */
/** @typedef {{column: number, y: number, height: number, before: Place[], after: Place[]}} Place A box, or room for a link to pass. */
/** @typedef {{x: number, y: number}} Point */
/**
 * @typedef {object} Layout
 * @property {number} width
 * @property {number} height
 * @property {Map<string, Point>} boxes Their top left corners, in reading order.
 * @property {{path: string, label: Point}[]} routes One for each link.
 */

const sweeps = 12;
/** Past this many, long links get no room of their own and pass behind the boxes. */
const maxPassages = 4000;
const maxUntangled = 1000;
const label = { width: 40, height: 13 };

/** The column of each box: after all its inputs, and for a source, just before its first reader. @param {string[]} ids @param {Link[]} links */
export function columnsOf(ids, links) {
  const columns = new Map(ids.map((id) => [id, 0]));
  const at = (/** @type {string} */ id) => columns.get(id) ?? 0;
  for (let round = 0, moved = true; moved && round < ids.length; round++) {
    moved = false;
    for (const { from, to } of links) {
      if (at(to) > at(from)) continue;
      columns.set(to, at(from) + 1);
      moved = true;
    }
  }
  const readers = new Set(links.map((link) => link.to));
  for (const id of ids.filter((id) => !readers.has(id))) {
    const next = links.filter((link) => link.from === id).map((link) => at(link.to));
    if (next.length) columns.set(id, Math.min(...next) - 1);
  }
  return columns;
}

/** @param {string[]} ids @param {Link[]} links @param {Sizes} sizes @returns {Layout} */
export function layOut(ids, links, sizes) {
  /** @type {Place[][]} */
  const columns = [];
  /** @param {number} column @param {number} height */
  const add = (column, height) => {
    /** @type {Place} */
    const place = { column, height, y: 0, before: [], after: [] };
    while (columns.length <= column) columns.push([]);
    columns[column].push(place);
    return place;
  };
  const boxes = new Map([...columnsOf(ids, links)].map(([id, column]) => [id, add(column, sizes.height)]));
  let passages = 0;
  const chains = links.map((link) => {
    const [from, to] = /** @type {Place[]} */ ([boxes.get(link.from), boxes.get(link.to)]);
    const chain = [from];
    if ((passages += to.column - from.column - 1) <= maxPassages) {
      for (let column = from.column + 1; column < to.column; column++) chain.push(add(column, 0));
    }
    chain.push(to);
    for (let i = 1; i < chain.length; i++) {
      chain[i].before.push(chain[i - 1]);
      chain[i - 1].after.push(chain[i]);
    }
    return chain;
  });
  arrange(columns, sizes.down, links.length + passages <= maxUntangled);

  const places = columns.flat();
  const top = Math.min(...places.map((p) => p.y - p.height / 2));
  for (const place of places) place.y -= top;
  const left = (/** @type {Place} */ place) => place.column * (sizes.width + sizes.across);
  /** @type {Point[][]} The labels in each gap. */
  const labels = columns.map(() => []);
  const inOrder = [...boxes].sort(([, a], [, b]) => a.column - b.column || a.y - b.y);
  return {
    width: columns.length * (sizes.width + sizes.across) - sizes.across,
    height: Math.max(...places.map((p) => p.y + p.height / 2)),
    boxes: new Map(inOrder.map(([id, p]) => [id, { x: left(p), y: p.y - p.height / 2 }])),
    routes: chains.map((chain) => {
      const hops = chain.slice(1).map((to, i) => [{ x: left(chain[i]) + sizes.width, y: chain[i].y }, { x: left(to), y: to.y }]);
      const curves = hops.map(([a, b]) => `${a.x},${a.y}C${(a.x + b.x) / 2},${a.y} ${(a.x + b.x) / 2},${b.y} ${b.x},${b.y}`);
      // A link that passes a column has room there for its label.
      const passing = chain.length > 2 && { x: left(chain[1]) + sizes.width / 2, y: chain[1].y };
      return { path: `M${curves.join("L")}`, label: passing || placeLabel(hops[0][0], hops[0][1], labels[chain[0].column]) };
    }),
  };
}

/** @param {Place[]} neighbours @param {number} otherwise */
const meanY = (neighbours, otherwise) => (neighbours.length ? neighbours.reduce((sum, p) => sum + p.y, 0) / neighbours.length : otherwise);

/**
 * Sweeps to and fro, drawing each place towards its neighbours: first to find the order with the fewest crossings, and
 * then to straighten the links.
 * @param {Place[][]} columns @param {number} gap @param {boolean} thorough Counting crossings takes the square of the links.
 */
function arrange(columns, gap, thorough) {
  const stack = (/** @type {Place[]} */ column) => spread(column, column.map(() => 0), gap);
  const inTurn = (/** @type {number} */ sweep) => (sweep % 2 ? columns.toReversed() : columns);
  columns.forEach(stack);
  let best = { columns, tangle: Infinity };
  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const column of inTurn(sweep)) {
      const targets = new Map(column.map((p) => [p, meanY(sweep % 2 ? p.after : p.before, p.y)]));
      column.sort((a, b) => (targets.get(a) ?? 0) - (targets.get(b) ?? 0));
      stack(column);
    }
    if (!thorough) continue;
    for (const column of [...inTurn(sweep), ...inTurn(sweep + 1)]) {
      untangle(column);
      stack(column);
    }
    let tangle = 0;
    for (const column of columns) column.forEach((upper, i) => column.slice(i + 1).forEach((lower) => (tangle += crossings(upper, lower))));
    if (tangle < best.tangle) best = { columns: columns.map((column) => [...column]), tangle };
  }
  best.columns.forEach(stack);
  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const column of best.columns) spread(column, column.map((p) => meanY([...p.before, ...p.after], p.y)), gap);
  }
}

/** How often the links of two places cross, if the first is above the second. @param {Place} upper @param {Place} lower */
function crossings(upper, lower) {
  let sum = 0;
  for (const side of /** @type {const} */ (["before", "after"])) {
    for (const a of upper[side]) for (const b of lower[side]) sum += Number(a.y > b.y);
  }
  return sum;
}

/** Swaps neighbours wherever that adds no crossing and may save some. @param {Place[]} column */
function untangle(column) {
  for (let i = 1; i < column.length; i++) {
    const [upper, lower] = [column[i - 1], column[i]];
    if (crossings(upper, lower) >= Math.max(crossings(lower, upper), 1)) column.splice(i - 1, 2, lower, upper);
  }
}

/** Puts a column's places as near their targets as order and gaps allow: those that would collide move as one run. @param {Place[]} column @param {number[]} targets @param {number} gap */
function spread(column, targets, gap) {
  let offset = 0;
  const offsets = column.map((p, i) => (offset += i && (column[i - 1].height + p.height) / 2 + gap));
  /** @type {{sum: number, size: number}[]} */
  const runs = [];
  targets.forEach((target, i) => {
    const run = { sum: target - offsets[i], size: 1 };
    for (let last; (last = runs.at(-1)) && last.sum / last.size > run.sum / run.size; runs.pop()) {
      run.sum += last.sum;
      run.size += last.size;
    }
    runs.push(run);
  });
  runs.flatMap((run) => Array(run.size).fill(run.sum / run.size)).forEach((shift, i) => (column[i].y = Math.round(shift + offsets[i])));
}

/** Finds a point on the curve from a to b that is clear of other labels, if it can. @param {Point} a @param {Point} b @param {Point[]} taken */
function placeLabel(a, b, taken) {
  const points = [0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2].map((t) => ({
    x: a.x + (b.x - a.x) * (1.5 * t * (1 - t) + t ** 3),
    y: a.y + (b.y - a.y) * t * t * (3 - 2 * t),
  }));
  const clear = points.find((p) => taken.every((q) => Math.abs(p.x - q.x) >= label.width || Math.abs(p.y - q.y) >= label.height));
  if (clear) taken.push(clear);
  return clear ?? points[0];
}
