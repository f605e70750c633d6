// Making elements, and bringing those on the page up to date without disturbing the reader.
const $ = selector => document.querySelector(selector);

// Names come from users and peers, so they only ever become text nodes.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), {className});
  made.append(...children);
  return made;
}
function having(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
const keyed = (key, made) => having(made, {'data-key': key});
const badge = (tone, text) => element('span', 'badge ' + tone, text);
const bar = share => element('span', 'bar', having(element('i', ''), {style: `width: ${Math.min(100, 100 * share)}%`}));

const isSelected = node => !getSelection().isCollapsed && getSelection().containsNode(node, true);

// Gives `parent` children like `wanted`. An element with a key stays the same element, and what is selected stays as it is.
function update(parent, wanted) {
  const keyOf = (node, index) => node.dataset?.key ?? `${node.nodeName} ${index}`;
  const old = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = wanted.map((fresh, index) => {
    const node = old.get(keyOf(fresh, index));
    old.delete(keyOf(fresh, index));
    if (!node) return fresh;
    if (node instanceof Text) {
      if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    } else if (!node.isEqualNode(fresh)) {
      for (const {name, value} of fresh.attributes) node.setAttribute(name, value);
      update(node, [...fresh.childNodes]);
    }
    return node;
  });
  for (const node of old.values()) if (!isSelected(node)) node.remove();
  // Moving a node ends its selection, so the others move around it.
  let previous = null;
  for (const node of nodes) {
    const place = previous ? previous.nextSibling : parent.firstChild;
    if (node !== place && !(node.parentNode === parent && isSelected(node))) parent.insertBefore(node, place);
    previous = node;
  }
}
const setText = (parent, text) => update(parent, [new Text(text)]);
