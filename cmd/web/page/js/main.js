// Shows the view that the address names, and keeps it up to date.
//
// A view is a function of a route. It returns its title, its element and a refresh function, which
// reads from the server and redraws.

import { adoptToken } from "./api.js";
import { closeDialogs } from "./dialog.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { followChanges, linkField, report } from "./freshness.js";
import { listenForKeys } from "./keys.js";
import { oneAtATime } from "./pace.js";
import { empty } from "./parts.js";
import { currentRoute } from "./route.js";
import { enterEntry, leaveEntry } from "./scroll.js";
import { offerThemes } from "./theme.js";
import { compareView } from "./views/compare.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { queueView } from "./views/queue.js";
import { sweepView } from "./views/sweep.js";
import { sweepsView } from "./views/sweeps.js";

const views = new Map([
  ["jobs", { create: jobsView, section: "jobs" }],
  ["job", { create: jobView, section: "jobs" }],
  ["compare", { create: compareView, section: "jobs" }],
  ["sweeps", { create: sweepsView, section: "sweeps" }],
  ["sweep", { create: sweepView, section: "sweeps" }],
  ["queue", { create: queueView, section: "queue" }],
]);

const main = document.querySelector("main");
let current;

function navigate() {
  adoptToken();
  leaveEntry();
  closeDialogs();
  current?.leave.abort();
  const leave = new AbortController();
  const route = currentRoute(leave.signal, oneAtATime(() => refresh(view, leave.signal)));
  const { create, section } = views.get(route.kind) ?? views.get("jobs");
  const view = create(route);
  current = { leave, route };
  document.title = `${view.title} · Handcar`;
  for (const link of document.querySelectorAll(".top nav a")) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  route.refresh();
}

async function refresh(view, signal) {
  let explanation, failure;
  try {
    await view.refresh();
  } catch (error) {
    // The job has changed in the middle of the refresh.
    if (error.status === 409) return void current.route.refresh();
    // What is on screen is still worth reading while the server is away.
    if (!(explanation = explain(error))) failure = error;
  }
  if (signal.aborted) return;
  report(failure);
  if (!explanation || !main.firstChild?.isEqualNode(explanation)) mount(explanation ?? view.element);
}

function explain(error) {
  if (error.status === 401) {
    return empty("This page needs its token", "Paste the link that ", h("code", "handcar ui"), " printed. It changes at every start. ", linkField());
  }
  if (error.status === 404) return empty(sentence(error.message), "It may have been deleted. ", h("a", { href: "#/jobs" }, "See all jobs"));
  return null;
}

// mount keeps the keyboard's place: on the same link if the new view has it, else at the view's start.
function mount(element) {
  if (main.firstChild === element) return;
  const followed = main.contains(document.activeElement) && document.activeElement.getAttribute("href");
  closeDialogs();
  main.replaceChildren(element);
  const same = [...main.querySelectorAll("nav a")].find((link) => link.getAttribute("href") === followed);
  (same ?? main).focus({ preventScroll: true });
  enterEntry();
}

offerThemes(document.querySelector("#theme"));
listenForKeys();
addEventListener("hashchange", navigate);
navigate();
followChanges(() => current.route.refresh());
