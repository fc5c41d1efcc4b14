// One job: its heading, and one of four tabs.

import { get, identityOf, pathOf, post, withQuery } from "../api.js";
import { action, closeDialogs } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { compareAddress, copyable, facts, isFinished, jobAddress, jobLink, jobStatus, progress, sweepAddress, time } from "../parts.js";
import { annotate } from "./annotate.js";
import { logTab } from "./log.js";
import { outputsTab } from "./outputs.js";
import { overviewTab } from "./overview.js";
import { provenanceTab } from "./provenance.js";

// A tab is made for one attempt of one job, which it is given as an identity.
const tabs = [
  { name: "", title: "Overview", create: overviewTab },
  { name: "log", title: "Log", create: logTab },
  { name: "outputs", title: "Outputs", create: outputsTab },
  { name: "provenance", title: "Provenance", create: provenanceTab },
];

export function jobView(route) {
  const current = tabs.find(({ name }) => name === route.get("tab")) ?? tabs[0];
  const [replaced, head, body] = [h("div"), h("div"), h("div")];
  const links = tabs.map((one) => h("a", { href: jobAddress(route.id, one.name), "aria-current": one === current && "page" }, one.title));
  let tab;

  // startOver leaves nothing on screen that belongs to another job or attempt.
  function startOver(identity) {
    const isAnother = tab && tab.identity.created !== identity.created;
    if (isAnother) show(replaced, h("p.note", "The job that was shown here has been deleted. This is another of the same name."));
    // A note that is being written holds for any attempt.
    closeDialogs(isAnother ? "dialog" : "dialog:not(:has(textarea))");
    tab?.end.abort();
    const end = new AbortController();
    tab = { identity, end, ...current.create({ ...route, signal: AbortSignal.any([route.signal, end.signal]) }, identity) };
    body.replaceChildren(tab.element);
  }

  return {
    title: route.id.name,
    element: h("div", replaced, head, h("nav.tabs", { "aria-label": "Parts of the job" }, links), body),
    async refresh() {
      const answer = await get(`jobs/${pathOf(route.id)}`, {}, route.signal);
      route.signal.throwIfAborted();
      const identity = identityOf(answer.job);
      if (JSON.stringify(identity) !== JSON.stringify(tab?.identity)) startOver(identity);
      show(head, heading(answer));
      await tab.update(answer);
    },
  };
}

function heading({ job, sweep }) {
  const parent = { namespace: job.namespace, name: job.parent };
  const labels = format.pairs(job.labels).map((label) => h("a.tag", { href: withQuery("#/jobs", { label }) }, label));
  return [
    h("div.page-head", h("h1", format.reference(job)), jobStatus(job), progress(job), h("div.actions", actions(job))),
    copyable(job.command),
    facts("strip", [
      ["Created", time(job.createdAt)],
      [isFinished(job) ? "Took" : "Elapsed", job.startedAt && format.took(job)],
      ["Runtime", job.runtime.name],
      ["Asked for", format.demand(job.resources)],
      ["Attempt", job.attempt > 1 && job.attempt],
      ["Sweep", sweep && h("a", { href: sweepAddress(sweep) }, sweep.name)],
      ["Rerun of", job.parent && [jobLink(parent), " · ", h("a", { href: compareAddress([parent, job]) }, "compare")]],
      ["Labels", labels.length > 0 && labels],
    ]),
    job.note && h("p.remark", job.note),
  ];
}

const actions = (job) => [
  annotate(job),
  !isFinished(job) && action({
    label: "Stop", busy: "Stopping…", dangerous: true, question: `Stop ${job.name}?`,
    detail: "Its processes are asked to end, and are killed after the job’s grace period. Its log and outputs stay.",
    work: () => post(`jobs/${pathOf(job)}/stop`, identityOf(job)),
  }),
  action({
    label: "Rerun", busy: "Submitting…", question: `Run ${job.name} again?`,
    detail: "A new job gets the same code, packages and files.",
    async work() {
      const [again] = await post(`jobs/${pathOf(job)}/rerun`, identityOf(job));
      location.hash = jobAddress(again);
    },
  }),
];
