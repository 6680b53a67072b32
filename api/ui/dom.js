// Views describe elements with h, and render makes the document match. Strings only ever become text nodes and
// attribute values. Elements are kept from one drawing to the next, and with them focus, selection and scrolling.

/** @typedef {{tag: string, attributes: Record<string, any>, children: (View | string)[]}} View */
/** @typedef {View | string | number | false | null | undefined | Contents} Content */
/** @typedef {Content[]} Contents */

const svgTags = new Set(["svg", "g", "path", "text", "title", "circle"]);

/** @type {WeakMap<Node, View>} */
const drawnFrom = new WeakMap();

/**
 * Describes an element, whose tag may have classes after it, as in "td.number". Among the attributes, `key` tells it
 * from its siblings, `style` is an object, and those that start with "on" are functions.
 * @param {string} selector
 * @param {Record<string, any>} [attributes]
 * @param {...Content} children
 * @returns {View}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return { tag, attributes: { ...attributes, class: names || undefined, key: attributes.key ?? selector }, children: flatten(children) };
}

/** @param {Content} content @returns {(View | string)[]} */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (typeof content === "number") return [String(content)];
  return content ? [content] : [];
}

/** @param {View | string | undefined} view */
const identity = (view) => (typeof view === "object" ? `${view.tag} ${view.attributes.key}` : "");

/** @param {Element} parent @param {Content} content */
export function render(parent, content) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const id = identity(drawnFrom.get(node));
    if (!spare.get(id)?.push(node)) spare.set(id, [node]);
  }
  const nodes = flatten(content).map((view) => update(spare.get(identity(view))?.pop(), view));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {ChildNode | undefined} node @param {View | string} view @returns {ChildNode} */
function update(node, view) {
  if (typeof view === "string") {
    if (node && node.nodeValue !== view) node.nodeValue = view;
    return node ?? document.createTextNode(view);
  }
  const element = /** @type {HTMLElement} */ (
    node ?? (svgTags.has(view.tag) ? document.createElementNS("http://www.w3.org/2000/svg", view.tag) : document.createElement(view.tag))
  );
  const before = drawnFrom.get(element)?.attributes ?? {};
  render(element, view.children);
  for (const name of Object.keys({ ...before, ...view.attributes })) {
    if (name !== "key" && before[name] !== view.attributes[name]) assign(element, name, view.attributes[name]);
  }
  drawnFrom.set(element, view);
  return element;
}

/** @param {HTMLElement} element @param {string} name @param {any} value */
function assign(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (name === "value") Reflect.set(element, name, value ?? "");
  else if (name === "style") for (const property in value) element.style.setProperty(property, value[property]);
  else if (value === undefined || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

let draw = () => {};
let due = false;

/** Keeps an element showing what a function returns. @param {Element} root @param {() => Content} view */
export function mount(root, view) {
  draw = () => render(root, view());
  draw();
}

/** Draws at once, for a caller that goes on to use the elements. */
export const drawNow = () => draw();

/** Draws before the next frame. */
export function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    draw();
  });
}
