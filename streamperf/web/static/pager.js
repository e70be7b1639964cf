// Previous and Next, for a list whose page is a cursor in the address.

import { addressed, go } from "./address.js";
import { element } from "./dom.js";

/** Returns the function to call with each page's `next`. */
export function pager(panel, name) {
  const footer = panel.querySelector(".pager");
  // By cursor, that of the page before. A page that was reached by a link knows only the first.
  const before = new Map();
  let next = null;
  const turn = (button, cursor) => {
    if (button.ariaDisabled !== "true") go({ [name]: cursor });
  };
  // Not `disabled`, which would drop the focus on the last page.
  const back = element("button", { onclick: () => turn(back, before.get(addressed(name))) });
  const on = element("button", { onclick: () => turn(on, next) }, "Next");
  footer.append(back, on);
  footer.hidden = true;
  return (cursor) => {
    const here = addressed(name);
    before.set((next = cursor), here);
    back.textContent = here === null || before.has(here) ? "Previous" : "First";
    back.ariaDisabled = here === null;
    on.ariaDisabled = next === null;
    footer.hidden = here === null && next === null;
  };
}
