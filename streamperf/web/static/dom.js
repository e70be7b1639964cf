// Building the page. Every string becomes a text node, so that users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

/** `element("td.number", {title}, "text", child)`. The properties are optional, and false or null is skipped. */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
  }
  fill(node, children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child !== false && child != null));
}

/** Fill `node`, unless that would change nothing, or take away what the user is selecting or pressing. */
export function refill(node, ...children) {
  const fresh = element("div", children);
  const selection = getSelection();
  const selecting = !selection.isCollapsed && node.contains(selection.anchorNode);
  if (fresh.innerHTML === node.innerHTML || selecting || node.matches(":active")) return;
  const focusable = () => [...node.querySelectorAll("a, button")];
  const focused = focusable().indexOf(document.activeElement);
  node.replaceChildren(...fresh.childNodes);
  focusable()[focused]?.focus({ preventScroll: true });
}

/** A user's text, with controls spelled out. */
export const plain = (text) =>
  String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (control) =>
    control === "\n" ? "\\n" : `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const clipped = (text) => element("span.clip", { title: plain(text) }, plain(text));

/** A message, whose `commands` are set as code. */
export const prose = (text) =>
  plain(text)
    .split("`")
    .map((part, at) => (at % 2 ? element("code", part) : part));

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

/** A heading that starts with ">" puts its column on the right. */
export function table(headings, rows) {
  const kind = (at) => (headings[at].startsWith(">") ? ".number" : "");
  const head = element(
    "tr",
    headings.map((heading, at) => element(`th${kind(at)}`, heading.replace(">", ""))),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      row.map((cell, at) => element(`td${kind(at)}`, cell)),
    ),
  );
  return element("table", element("thead", head), element("tbody", body));
}

/** Buttons of which one is pressed. Returns the function that presses one, without calling `onChoice`. */
export function choices(node, labels, onChoice) {
  const press = (chosen) => buttons.forEach((button) => (button.ariaPressed = button.textContent === chosen));
  const choose = (label) => {
    press(label);
    onChoice(label);
  };
  const buttons = labels.map((label) => element("button", { onclick: () => choose(label) }, label));
  node.role = "group";
  fill(node, buttons);
  press(labels[0]);
  return press;
}

export function showTip(event, lines) {
  const tip = byId("tip");
  fill(
    tip,
    lines.filter(Boolean).map((line) => element("p", plain(line))),
  );
  tip.togglePopover(true);
  const beside = (at, size, room) => `${Math.max(0, at + size + 24 > room ? at - size - 12 : at + 12)}px`;
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
}

export const hideTip = () => void byId("tip").togglePopover(false);
