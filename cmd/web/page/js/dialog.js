// Modal dialogs. The browser traps focus in them, and closes them on Escape.

import { h, show } from "./dom.js";
import { failure } from "./parts.js";

export function openDialog(title, content, ...buttons) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", title), content,
    h("div.actions", h("button", { autofocus: true, onclick: () => dialog.close() }, "Close"), buttons));
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return dialog;
}

// action is a button that asks before it does its work, and shows in the dialog why the work failed.
export function action({ label, question, detail, busy, dangerous, work }) {
  function ask() {
    const trouble = h("div");
    const confirm = h(dangerous ? "button.danger" : "button.primary", { onclick: run }, label);
    const dialog = openDialog(question, [h("p", detail), trouble], confirm);
    async function run() {
      Object.assign(confirm, { disabled: true, textContent: busy });
      try {
        await work();
        dialog.close();
      } catch (error) {
        show(trouble, failure(error));
        Object.assign(confirm, { disabled: false, textContent: label });
      }
    }
  }
  return h("button", { "data-key": label, onclick: ask }, label);
}
