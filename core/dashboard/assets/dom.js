// Builds elements. A string only ever becomes a text node, so no value can turn into markup.

/**
 * An element of index.html. A `type` is checked, for a caller that needs more than any element has.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new TypeError(`the page has no fitting #${id}`);
  return /** @type {T} */ (element);
}

/**
 * `el("p.error", { id }, ...children)`: a tag with classes, then properties, then nodes or text.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Partial<ElementOf<Selector>>} [properties]
 * @param {(Node | string)[]} children
 */
export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.classList.add(...classes);
  element.append(...children);
  return /** @type {ElementOf<Selector>} */ (element);
}

/** @param {string} name One of the symbols in index.html. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.classList.add("icon");
  svg.append(use);
  return svg;
}

/**
 * Leaves equal text alone, which keeps a selection and does not make a screen reader repeat it.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Names what an element stands for, so that `update` keeps it when its neighbours come and go.
 * @param {string | number} key
 * @param {HTMLElement} element
 */
export function keyed(key, element) {
  element.dataset.key = String(key);
  return element;
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** @type {(nodes: Node[], others: Node[]) => Node[]} */
function keyedOnlyIn(nodes, others) {
  const known = new Set([undefined, ...others.map(keyOf)]);
  return nodes.filter((node) => !known.has(keyOf(node)));
}

/**
 * Makes the children like `wanted` by changing them in place, so that what has the focus or the pointer keeps it.
 * Handlers are not carried over.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
export function update(parent, wanted) {
  const present = [...parent.childNodes];
  const added = new Set(keyedOnlyIn(wanted, present));
  keyedOnlyIn(present, wanted).forEach((node) => parent.removeChild(node));
  wanted.forEach((next, at) => {
    const node = parent.childNodes.item(at);
    if (!node || added.has(next)) parent.insertBefore(next, node);
    else if (node.isEqualNode(next)) return;
    else if (node instanceof HTMLElement && next instanceof HTMLElement && node.tagName === next.tagName) adopt(node, next);
    else node.replaceWith(next);
  });
  [...parent.childNodes].slice(wanted.length).forEach((node) => node.remove());
}

/** @type {(element: HTMLElement, next: HTMLElement) => void} */
function adopt(element, next) {
  for (const name of new Set([...element.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    // The page's policy allows a style only through this property.
    if (name === "style") element.style.cssText = next.style.cssText;
    else if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  update(element, [...next.childNodes]);
}

const drawn = new WeakMap();

/**
 * Rebuilds the children only when `data` or the language has changed, so that polling moves no focus.
 * @template Data
 * @param {Element} element
 * @param {Data} data
 * @param {(data: Data) => (Node | string)[]} build
 */
export function fill(element, data, build) {
  const signature = JSON.stringify([document.documentElement.lang, data]);
  if (drawn.get(element) === signature) return;
  drawn.set(element, signature);
  element.replaceChildren(...build(data));
}
