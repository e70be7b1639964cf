// All that the user chooses is in the address, so that a view can be linked to, reloaded and gone back from.

import { element, fill } from "./dom.js";

const read = () => new URLSearchParams(location.hash.slice(2));

export const addressed = (name) => read().get(name);
export const allAddressed = (name) => read().getAll(name);

/** The present address with these parts changed. Null or "" removes one, and a list repeats it. */
export function link(changes) {
  const parts = read();
  for (const [name, value] of Object.entries(changes)) {
    parts.delete(name);
    for (const one of [value ?? []].flat()) if (one !== "") parts.append(name, one);
  }
  // A bare # would scroll to the top.
  return `#/${parts}`;
}

// Changes in a row with the same `edit`, such as the keystrokes of one word, are one step for Back.
let lastEdit = null;
addEventListener("focusout", () => (lastEdit = null));
addEventListener("popstate", () => (lastEdit = null));

export function go(changes, edit = null) {
  const address = link(changes);
  if (address === link({})) return;
  history[edit !== null && edit === lastEdit ? "replaceState" : "pushState"](null, "", address);
  lastEdit = edit;
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Call `listener` now, and whenever the address changes. */
export function watch(listener) {
  addEventListener("hashchange", listener);
  listener();
}

/** The addressed one of `options`, or else the first. */
export const chosen = (name, options) => (options.includes(addressed(name)) ? addressed(name) : options[0]);

/** Keep an input or a select, and a part of the address, the same. `also` is what else each change sets. */
export function bind(input, name, { also = {}, initial = "" } = {}) {
  let typing = null;
  const send = () => {
    clearTimeout(typing);
    typing = null;
    const value = input.value.trim();
    if (value !== (addressed(name) ?? initial)) go({ ...also, [name]: value }, name);
  };
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(send, 200);
  };
  input.onchange = send;
  watch(() => {
    const value = addressed(name) ?? initial;
    if (typing === null && input.value.trim() !== value) input.value = value;
  });
}

/**
 * Buttons for `{value: label}`, of which the addressed one is pressed, or else the first.
 * Returns the function that looks again, for a `current` that depends on more than the address.
 */
export function choices(node, name, labels, { also = {}, current = () => chosen(name, Object.keys(labels)) } = {}) {
  const buttons = Object.entries(labels).map(([value, label]) =>
    element("button", { value, onclick: () => go({ ...also, [name]: value }) }, label),
  );
  const press = () => buttons.forEach((button) => (button.ariaPressed = button.value === current()));
  node.role = "group";
  fill(node, buttons);
  watch(press);
  return press;
}

/**
 * Two inputs for a range. One that cannot be used stays as it was typed, and `note` says why.
 * `onRange` gets their values. Returns the function that sets them, unless the user is at work on them.
 */
export function rangeInputs(inputs, note, onRange) {
  const complain = (problem) => {
    note.textContent = problem;
    for (const input of inputs) input.ariaInvalid = Boolean(problem);
  };
  let typed = false;
  for (const input of inputs) {
    input.onchange = () => {
      const [from, to] = inputs.map(({ value }) => value);
      if (!inputs.every(({ validity }) => validity.valid)) return complain("Give a whole date, from 1970 on.");
      const backwards = from && to && (input.type === "date" ? from > to : from >= to);
      complain(backwards ? "From must be before To." : "");
      typed = true;
      if (!backwards) onRange(from, to);
      typed = false;
    };
  }
  addEventListener("hashchange", () => typed || complain(""), { capture: true });
  return (...values) => {
    if (note.textContent) return;
    inputs.forEach((input, at) => {
      const editing = input === document.activeElement && lastEdit !== null;
      if (!editing && !input.validity.badInput && input.value !== values[at]) input.value = values[at];
    });
  };
}

export const isOpened = (name) => allAddressed("all").includes(name);

/** The link that opens the rest of the list `name`, of which only `few` are shown at first, or closes it again. */
export function opener(name, total, few) {
  const others = allAddressed("all").filter((other) => other !== name);
  const [all, text] = isOpened(name)
    ? [others, "Fewer"]
    : [[...others, name], `${(total - few).toLocaleString("en")} more`];
  return total > few && element("a.more", { href: link({ all }), key: "more" }, text);
}
