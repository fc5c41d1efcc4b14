// Shortcuts. Everything that they do can also be reached with Tab.

function moveAmongRows(by) {
  const links = [...document.querySelectorAll("main tbody a.name")];
  const row = document.activeElement.closest("tr");
  const current = links.findIndex((link) => link.closest("tr") === row);
  links[Math.max(0, current + by)]?.focus();
}

const shortcuts = {
  "/": () => document.querySelector("input[type=search]")?.focus(),
  j: () => moveAmongRows(1),
  k: () => moveAmongRows(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("input[type=checkbox]")?.click(),
  c: () => document.querySelector("a.compare")?.click(),
};

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.type === "search") {
      event.preventDefault();
      return moveAmongRows(1);
    }
    const busy = event.target.closest?.("input:not([type=checkbox]), select, dialog");
    if (busy || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(shortcuts, event.key)) return;
    event.preventDefault();
    shortcuts[event.key]();
  });
}
