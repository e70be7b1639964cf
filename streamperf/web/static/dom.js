// Building the page. Every string becomes a text node, so that users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

/**
 * `element("td.number", {title}, "text", child)`. The properties are optional, and a false or null child is skipped.
 * `key` tells `fill` which sibling this one was before.
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, key, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
    if (key !== undefined) node.dataset.key = key;
  }
  for (const child of children.flat(4)) if (child !== false && child != null && child !== "") node.append(child);
  return node;
}

/**
 * Give `node` these children, changing only what differs. So a selection, the focus, a scroll position and
 * a click in progress all outlive an update. Handlers are not carried over to a child that stays.
 */
export const fill = (node, ...children) => patchChildren(node, element("div", children));

function patchChildren(node, fresh) {
  const kindOf = (child) => `${child.nodeName} ${child.dataset?.key}`;
  const spare = Map.groupBy([...node.childNodes].reverse(), kindOf);
  const wanted = [...fresh.childNodes].map((child) => patch(spare.get(kindOf(child))?.pop(), child));
  for (const unused of spare.values()) unused.forEach((child) => child.remove());
  const focused = document.activeElement;
  let place = node.firstChild;
  for (const child of wanted) child === place ? (place = place.nextSibling) : node.insertBefore(child, place);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function patch(node, fresh) {
  if (!node) return fresh;
  if (node.isEqualNode(fresh)) return node;
  if (node instanceof Text) return Object.assign(node, { data: fresh.data });
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's policy forbids setting a style as an attribute.
    if (name === "style") node.style.cssText = value;
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
  return node;
}

/** A user's text, with controls spelled out. */
export const plain = (text) =>
  String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (control) =>
    control === "\n" ? "\\n" : `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** A name. Where it does not fit it loses its start, since names in a list tend to differ in their ends. */
export const clipped = (text) => element("span.clip", { title: plain(text) }, element("bdi", plain(text)));

/** A user's sentence, which wraps. */
export const wrapped = (text) => element("span.wrap", plain(text));

export const badge = (state, text = state) => element(`span.badge.${state}`, text);

export const legendItem = (tone, ...label) => element(`li.${tone}`, element("i"), label);

/** A bar of `{tone: amount}`. */
export function bar(amounts) {
  const parts = Object.entries(amounts).filter(([, amount]) => amount > 0);
  const total = parts.reduce((sum, [, amount]) => sum + amount, 0);
  return element(
    "div.bar",
    parts.map(([tone, amount]) => element(`span.${tone}`, { style: { flexGrow: (100 * amount) / total } })),
  );
}

/** A bar that is filled to `share`, with a mark at `marked`. */
export function gauge(tone, share, marked = null) {
  const at = (part) => `${100 * Math.min(1, part || 0)}%`;
  return element(
    `div.gauge.${tone}`,
    element("span", { style: { width: at(share) } }),
    marked !== null && element("em", { style: { left: at(marked) } }),
  );
}

export const tile = (label, value, note) =>
  element("div.tile", element("p.note", label), element("b", value), element("p.note", note));

/**
 * A table of `items`, which scrolls where it is too wide. Each column is `[heading, cell(item)]`, or false.
 * A heading that starts with ">" puts its column on the right.
 */
export function table(label, items, columns, keyOf = () => undefined) {
  const shown = columns.filter(Boolean);
  const kind = (heading) => (heading.startsWith(">") ? ".number" : "");
  const head = shown.map(([heading, , content = heading.replace(">", "")]) => element(`th${kind(heading)}`, content));
  const rows = items.map((item) =>
    element(
      "tr",
      { key: keyOf(item) },
      shown.map(([heading, cell]) => element(`td${kind(heading)}`, cell(item))),
    ),
  );
  return element(
    "div.scrolls",
    { role: "group", ariaLabel: label, tabIndex: 0, key: label },
    element("table", element("thead", element("tr", head)), element("tbody", rows)),
  );
}
