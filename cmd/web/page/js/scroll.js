// Gives each entry of the browser's history its scroll position back. The browser would try that itself
// before the view has been drawn.

let entry;

history.scrollRestoration = "manual";
addEventListener("pagehide", leaveEntry);

// leaveEntry notes the position of the view that is on screen.
export function leaveEntry() {
  if (entry) sessionStorage.setItem(entry, scrollY);
  entry = null;
}

// enterEntry is called once the view is on screen.
export function enterEntry() {
  entry = history.state?.entry ?? `scroll-${Date.now()}`;
  history.replaceState({ entry }, "");
  scrollTo(0, Number(sessionStorage.getItem(entry)));
}
