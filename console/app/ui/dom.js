// Making and updating elements. Every string becomes a text node or an attribute, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Properties */

/** The handlers that each element was given. @type {WeakMap<Element, Properties>} */
const handlers = new WeakMap();

/** Spells out characters with which a name could hide or reorder what is shown. @param {string} text */
export const visible = (text) =>
  text.replace(
    /[^\P{Cc}\n\t]|\p{Bidi_Control}/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** @param {Child[]} children @returns {Node[]} */
const nodesOf = (children) =>
  children
    .flat(2)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));

/**
 * @template {Element} E
 * @param {E} element @param {Properties} properties @param {Child[]} children
 */
function fill(element, properties, children) {
  /** @type {Properties} */
  const own = {};
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") own[name] = value;
    else if (name.startsWith("aria-") && typeof value === "boolean") element.setAttribute(name, String(value));
    else if (value || value === 0 || value === "") element.setAttribute(name, value === true ? "" : String(value));
  }
  handlers.set(element, own);
  element.append(...nodesOf(children));
  return Object.assign(element, own);
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Properties} properties functions, such as `onclick`, and attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export const h = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);

/** @param {string} tag @param {Properties} properties @param {...Child} children @returns {SVGElement} */
export const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** @param {Node} node */
const identityOf = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/** @param {Node} old @param {Node} fresh */
function adopt(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in handlers.get(old)) Object.assign(old, { [name]: null });
  handlers.set(Object.assign(old, handlers.get(fresh)), handlers.get(fresh) ?? {});
  update(old, [...fresh.childNodes]);
}

/**
 * Makes the content of `parent` equal to `children`, but keeps the nodes that it can, and with them
 * the focus and the selection. Give the items of a list a `data-key`.
 * @param {Element} parent @param {...Child} children
 */
export function update(parent, ...children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = Map.groupBy(parent.childNodes, identityOf);
  const wanted = nodesOf(children).map((fresh) => {
    const old = spare.get(identityOf(fresh))?.shift();
    if (old) adopt(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
