// Shows the view that the address names, and keeps it up to date.
//
// A view is a function of a route. It returns its title, its element and a refresh function, which
// reads from the server and redraws.

import { adoptToken, get, withQuery } from "./api.js";
import { h, show } from "./dom.js";
import { sentence } from "./format.js";
import { listenForKeys } from "./keys.js";
import { oneAtATime, sleep, whileVisible } from "./pace.js";
import { empty } from "./parts.js";
import { offerThemes } from "./theme.js";
import { compareView } from "./views/compare.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { queueView } from "./views/queue.js";
import { sweepView, sweepsView } from "./views/sweeps.js";

const views = new Map([
  ["jobs", { create: jobsView, section: "jobs" }],
  ["job", { create: jobView, section: "jobs" }],
  ["compare", { create: compareView, section: "jobs" }],
  ["sweeps", { create: sweepsView, section: "sweeps" }],
  ["sweep", { create: sweepView, section: "sweeps" }],
  ["queue", { create: queueView, section: "queue" }],
]);

const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let current;

function navigate() {
  adoptToken();
  current?.leave.abort();
  const [path, search] = location.hash.split("?");
  const [, kind, namespace, name] = path.split("/");
  const { create, section } = views.get(kind) ?? views.get("jobs");
  const leave = new AbortController();
  const route = {
    id: { namespace, name },
    query: new URLSearchParams(search),
    signal: leave.signal,
    // set changes the query in place: the address can be reloaded, and Back still leaves the view.
    set(values) {
      const query = withQuery("", { ...Object.fromEntries(route.query), ...values });
      route.query = new URLSearchParams(query);
      history.replaceState(null, "", (path || "#/jobs") + query);
      route.refresh();
    },
    refresh: oneAtATime(() => refresh(view, leave.signal)),
  };
  const view = create(route);
  current = { leave, route };
  document.title = `${view.title} · Handcar`;
  for (const link of document.querySelectorAll(".top nav a")) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  route.refresh();
}

async function refresh(view, signal) {
  let content = view.element;
  let warning;
  try {
    await view.refresh();
  } catch (error) {
    content = explain(error);
    // What is on screen is still worth reading while the server is away.
    if (!content) [content, warning] = [view.element, sentence(error.message)];
  }
  if (signal.aborted) return;
  show(trouble, warning);
  if (!main.firstChild?.isEqualNode(content) || content === view.element) mount(content);
}

function explain(error) {
  if (error.status === 401) return empty("This page needs its token", "Open the link that ", h("code", "handcar ui"), " printed. It changes at every start.");
  if (error.status === 404) return empty(sentence(error.message), "It may have been deleted. ", h("a", { href: "#/jobs" }, "See all jobs"));
  return null;
}

// mount keeps the keyboard's place: on the same link if the new view has it, else at the view's start.
function mount(element) {
  if (main.firstChild === element) return;
  const followed = main.contains(document.activeElement) && document.activeElement.getAttribute("href");
  main.replaceChildren(element);
  const same = [...main.querySelectorAll("nav a")].find((link) => link.getAttribute("href") === followed);
  (same ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function followChanges() {
  for (let seen; ; await sleep(500)) {
    const signal = await whileVisible();
    const first = seen === undefined;
    // The refresh meets the same failure, and reports it.
    seen = await get("changes", { seen }, signal).catch(() => sleep(1500).then(() => ""));
    if (!first) await current.route.refresh();
  }
}

offerThemes(document.querySelector("#theme"));
listenForKeys();
addEventListener("hashchange", navigate);
navigate();
followChanges();
