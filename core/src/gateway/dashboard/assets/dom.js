// Builds elements. A string only ever becomes a text node, so no value can turn into markup.

export const byId = (id) => document.getElementById(id);

/** `el("p.error", { id }, ...children)`: a tag with classes, then properties, then nodes or text. */
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/** One of the symbols in index.html. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.classList.add("icon");
  svg.append(use);
  return svg;
}

/** Leaves equal text alone, which keeps a selection and does not make a screen reader repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const drawn = new WeakMap();

/** Rebuilds the children only when `data` or the language has changed, so that polling moves no focus. */
export function fill(element, data, build) {
  const signature = JSON.stringify([document.documentElement.lang, data]);
  if (drawn.get(element) === signature) return;
  drawn.set(element, signature);
  element.replaceChildren(...build(data));
}
