// Builds and updates the document. Strings only ever become text nodes or attribute values.

const handlers = ["onclick", "oninput", "onchange", "onerror", "onpointerenter", "onpointerleave", "onfocus", "onblur"];
const svgTags = ["svg", "g", "path"];

// h("a.name", {href}, "text") makes an element. Children that are null, false or "" are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

// show makes the region hold these children. It changes only what differs, so that focus and
// selected text outlive a live update. A `data-key` ties an element to its predecessor wherever that
// stands, and a child that is already in the region stays as it is.
export function show(region, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const focused = document.activeElement;
  arrange(region, wanted);
  // Moving an element takes its focus away.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function arrange(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const nodes = wanted.map((node) => {
    const old = spare.get(kindOf(node))?.shift();
    if (old && old !== node) update(old, node);
    return old ?? node;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, node) {
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (value === old.getAttribute(name) || name === "open") continue;
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = node[name];
  if (old.type === "checkbox") old.checked = node.checked;
  if (old.type === "range" && old !== document.activeElement) old.value = node.value;
  const chosen = node.value;
  arrange(old, [...node.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== chosen) old.value = chosen;
}
