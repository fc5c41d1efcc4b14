// Keeps the view up to date, and says so when it is not.

import { get, giveUpOnRequests } from "./api.js";
import { h, show } from "./dom.js";
import * as format from "./format.js";
import { sleep, whileVisible } from "./pace.js";

// The server answers a wait for changes within 4 s, so a view is refreshed at least that long after each pause.
const [shortestPause, longestPause, staleAfter] = [500, 2000, 10_000];
const banner = document.querySelector("#trouble");
let [updated, expectedSince] = [Date.now(), Date.now()];
let failure;

// report takes the outcome of a refresh: nothing, or the error that kept the view as it was.
export function report(error) {
  if (!(failure = error)) updated = expectedSince = Date.now();
  draw();
}

function draw() {
  const stale = Boolean(failure) || (!document.hidden && Date.now() - expectedSince > staleAfter);
  document.body.classList.toggle("stale", stale);
  show(banner, stale && [
    h("strong", `What you see is stale: not updated since ${format.timeOfDay(updated)}. `),
    failure?.status ? format.sentence(failure.message) : [
      "Handcar does not answer. If ", h("code", "handcar ui"), " is suspended, or its SSH forward has stalled, bring it back and this page carries on. ",
      "If you have started it again, paste the link that it printed: ", linkField(),
    ],
  ]);
}

// linkField takes the link of a server that was started anew, and opens the same view there.
export const linkField = () => h("input.link", {
  type: "text", placeholder: "http://127.0.0.1:…/#token=…", "aria-label": "The link that handcar ui printed",
  oninput({ target }) {
    const link = target.value.trim();
    if (/^http:\/\/(127\.0\.0\.1|localhost|\[::1\]):\d+\/#token=\w{26}$/.test(link)) location.assign(link + location.hash.slice(1));
  },
});

// followChanges calls refresh whenever a job may have changed, while the tab is shown.
export async function followChanges(refresh) {
  setInterval(draw, 1000);
  document.addEventListener("visibilitychange", () => {
    expectedSince = Date.now();
    if (!document.hidden) refresh();
  });
  for (let seen, pause = shortestPause; ; await sleep(pause)) {
    const [signal, first] = [await whileVisible(), seen === undefined];
    const stalled = setTimeout(giveUpOnRequests, 1.5 * staleAfter);
    // The refresh meets the same failure, and reports it.
    seen = await get("changes", { seen }, signal).catch(() => sleep(1500).then(() => ""));
    clearTimeout(stalled);
    // A view that is slow to make is made less often, and leaves the machine to the jobs.
    const began = Date.now();
    if (!first && !document.hidden) await Promise.race([refresh(), sleep(longestPause)]);
    pause = Math.min(longestPause, Math.max(shortestPause, 5 * (Date.now() - began)));
  }
}
