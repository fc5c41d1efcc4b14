// Keeps live updates from piling up.

export const sleep = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

// oneAtATime wraps work so that a call during a run leads to one more run, and no answer overtakes another.
export function oneAtATime(work) {
  let running, again;
  const run = async () => {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= run());
  };
}

// afterPause wraps work so that it runs once a burst of calls has ended.
export function afterPause(milliseconds, work) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds, ...values);
  };
}

// whileVisible waits until the tab is shown, and gives a signal that ends when it is hidden. A browser
// allows one server six connections, so a hidden tab must hold none.
export async function whileVisible() {
  while (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
  return visible.signal;
}

let visible = new AbortController();
document.addEventListener("visibilitychange", () => {
  visible.abort();
  visible = new AbortController();
});
