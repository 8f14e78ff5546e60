// Elements are built from nodes, never parsed from text, so no name or message can become markup.

export const byId = id => document.getElementById(id);

const kept = children => children.flat(2).filter(child => child || child === 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) setAttribute(node, name, value);
  }
  node.append(...kept(children));
  return node;
}

// The content policy refuses a style attribute, but not the style object.
function setAttribute(node, name, value) {
  if (name === 'style') node.style.cssText = value;
  else node.setAttribute(name, value);
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// show changes only what differs, so that focus, scrolling and a click under way outlast an update.
export function show(node, ...children) {
  match(node, html('div', {}, ...children));
}

function match(node, wanted) {
  const present = [...node.childNodes], next = [...wanted.childNodes];
  next.forEach((want, i) => {
    const have = present[i];
    if (!have) return node.append(want);
    if (have.isEqualNode(want)) return;
    if (have.nodeName !== want.nodeName || !want.attributes) return have.replaceWith(want);
    for (const name of have.getAttributeNames()) if (!want.hasAttribute(name)) have.removeAttribute(name);
    for (const {name, value} of want.attributes) if (have.getAttribute(name) !== value) setAttribute(have, name, value);
    match(have, want);
  });
  present.slice(next.length).forEach(extra => extra.remove());
}

export const pill = state => html('span', {class: 'pill', 'data-state': state}, state);
export const nothing = text => html('p', {class: 'nothing'}, text);
export const meter = share => html('div', {class: 'meter'}, html('i', {style: `width: ${(100 * share).toFixed(1)}%`}));

const formatter = options => {
  const format = new Intl.NumberFormat('en', options);
  return value => value !== null && Number.isFinite(+value) ? format.format(+value) : '–';
};
export const whole = formatter({maximumFractionDigits: 0});
export const brief = formatter({notation: 'compact', maximumSignificantDigits: 4});
const plain = formatter({maximumSignificantDigits: 4}), scientific = formatter({notation: 'scientific', maximumSignificantDigits: 3});
export const precise = value => +value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e6) ? scientific(value).toLowerCase() : plain(value);
export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;

export const matches = (filter, ...fields) => fields.join(' ').toLowerCase().includes(filter.trim().toLowerCase());
