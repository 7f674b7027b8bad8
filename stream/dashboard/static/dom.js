// Builds and updates elements. Text only ever becomes text nodes, so no name or payload can turn into markup.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onkeydown", "draw"];

/** `h("a.muted", {href}, "text")`. The attributes are optional, and children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** Gives `parent` these children while keeping the elements it has, and with them focus, selection and charts. */
export function update(parent, children) {
  const wanted = present(children);
  wanted.forEach((node, position) => {
    const old = parent.childNodes[position];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || !old.draw !== !node.draw) old.replaceWith(node);
    else if (old.nodeType !== Node.TEXT_NODE) updateElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function updateElement(old, node) {
  for (const name of HANDLERS) old[name] = node[name] ?? null;
  if (node.draw) return; // what is inside belongs to the chart
  if (isHeld(old) && old.dataset.query === node.dataset.query) return;
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const { value } = node;
  update(old, [...node.childNodes]);
  if (old.matches("input, select") && old !== document.activeElement) old.value = value;
}

/** Rows that keep changing places cannot be clicked or tabbed through. */
function isHeld(element) {
  const pointing = matchMedia("(hover: hover)").matches ? ", tbody:hover" : "";
  return element.matches(".holds") && element.querySelector(`a:focus-visible${pointing}`);
}
