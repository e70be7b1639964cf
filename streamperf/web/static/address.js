// The open job and the chosen range are in the address, so that a view can be linked to and gone back from.

const read = () => new URLSearchParams(location.hash.slice(2));

export const addressed = (name) => read().get(name);

/** The present address with these parts changed. Null removes one. */
export function link(changes) {
  const parts = read();
  for (const [name, value] of Object.entries(changes)) value == null ? parts.delete(name) : parts.set(name, value);
  // A bare # would scroll to the top.
  return `#/${parts}`;
}

export const go = (changes) => void (location.hash = link(changes));

/** Call `listener` whenever one of the named parts changes. */
export function watch(names, listener) {
  const values = () => JSON.stringify(names.map(addressed));
  let known = values();
  addEventListener("hashchange", () => {
    if (known !== (known = values())) listener();
  });
}
