// Modal dialogs. The browser traps focus in them, and closes them on Escape.

import { h, show } from "./dom.js";
import { failure } from "./parts.js";

export function openDialog(title, content, ...buttons) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", title), content,
    h("div.actions", h("button", { autofocus: true, onclick: () => dialog.close() }, "Close"), buttons));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// closeDialogs is for when what they were opened on has gone from the screen.
export const closeDialogs = (selector = "dialog") => document.querySelectorAll(selector).forEach((dialog) => dialog.close());

// action is a button that asks before it does its work, and shows in the dialog why the work failed.
// detail is a sentence, or a function that makes the fields of a form; work is given their values.
export function action({ label, verb = label, question, detail, busy, dangerous, work }) {
  function ask() {
    const [form, trouble] = [h("form", typeof detail === "string" ? h("p", detail) : detail()), h("div")];
    const confirm = h(dangerous ? "button.danger" : "button.primary", { onclick: run }, verb);
    const dialog = openDialog(question, [form, trouble], confirm);
    async function run() {
      Object.assign(confirm, { disabled: true, textContent: busy });
      try {
        await work(Object.fromEntries([...form.elements].map(({ name, value }) => [name, value])));
        dialog.close();
      } catch (error) {
        show(trouble, failure(error));
        Object.assign(confirm, { disabled: false, textContent: verb });
      }
    }
  }
  return h("button", { "data-key": label, onclick: ask }, label);
}
