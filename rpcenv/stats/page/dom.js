// Making elements, and bringing those on the page up to date without disturbing the reader.
const $ = selector => document.querySelector(selector);
const $$ = selector => [...document.querySelectorAll(selector)];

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

// Gives `parent` children like `wanted`. An element with a key stays the same element. A text or a table in which
// something is selected stays as it is.
function update(parent, wanted) {
  const keyOf = (node, index) => node.dataset?.key ?? `${node.nodeName} ${index}`;
  const old = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = wanted.map((fresh, index) => {
    const node = old.get(keyOf(fresh, index));
    old.delete(keyOf(fresh, index));
    if (!node) return fresh;
    if (node instanceof Text) {
      if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    } else if (node.matches('table') && isSelected(node)) {
      node.classList.add('held');
    } else if (!node.isEqualNode(fresh)) {
      for (const {name, value} of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
      update(node, [...fresh.childNodes]);
    }
    return node;
  });
  // Asking for the selection lays the page out, and a list that was half empty then would lose its scroll position.
  const selected = new Set([...parent.childNodes].filter(isSelected)), kept = new Set([...nodes, ...selected]);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  // Moving a node ends its selection, so the others move around it.
  let previous = null;
  for (const node of nodes) {
    const place = previous ? previous.nextSibling : parent.firstChild;
    if (node !== place && !selected.has(node)) parent.insertBefore(node, place);
    previous = node;
  }
}
const setText = (parent, text) => update(parent, [new Text(text)]);

// Calls `draw`, and keeps what the reader has scrolled to where it is. A browser's own anchoring would follow a row that
// rises as others go. Nothing shrinks either, lest what is below it bounce.
const steadyParts = 'header, .scroll';
function steadily(draw) {
  const topOf = node => node.getBoundingClientRect().top, bottomOf = node => node.getBoundingClientRect().bottom;
  for (const part of $$(steadyParts)) part.style.minHeight = bottomOf(part) - topOf(part) + 'px';
  const rowsInView = box => [...box.querySelectorAll('tbody tr')]
    .filter(row => bottomOf(row) > topOf(box) && topOf(row) < bottomOf(box)).map(row => [row, row.offsetTop]);
  const lists = $$('.scroll').filter(box => box.scrollTop > 0).map(box => [box, rowsInView(box)]);
  const block = scrollY > 0 && $$('.listing, #charts > *, #totals').find(node => bottomOf(node) > innerHeight / 2);
  const top = block && topOf(block);
  draw();
  // If all that were in view have moved down, new rows have come above them.
  for (const [box, rows] of lists) box.scrollTop += Math.max(0, Math.min(...rows.map(([row, place]) => row.offsetTop - place)));
  if (block?.isConnected) scrollBy(0, topOf(block) - top);
}
addEventListener('resize', () => $$(steadyParts).forEach(part => part.style.minHeight = ''));
