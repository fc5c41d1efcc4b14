// One job: its heading, and one of four tabs.

import { get, pathOf, post } from "../api.js";
import { action } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { compareAddress, facts, isFinished, jobAddress, jobLink, progress, status, sweepAddress, time } from "../parts.js";
import { logTab } from "./log.js";
import { outputsTab } from "./outputs.js";
import { overviewTab } from "./overview.js";
import { provenanceTab } from "./provenance.js";

const tabs = [
  { name: "", title: "Overview", create: overviewTab },
  { name: "log", title: "Log", create: logTab },
  { name: "outputs", title: "Outputs", create: outputsTab },
  { name: "provenance", title: "Provenance", create: provenanceTab },
];

export function jobView(route) {
  const current = tabs.find(({ name }) => name === route.query.get("tab")) ?? tabs[0];
  const [head, tab] = [h("div"), current.create(route)];
  const links = tabs.map((one) => h("a", { href: jobAddress(route.id, one.name), "aria-current": one === current && "page" }, one.title));
  return {
    title: route.id.name,
    element: h("div", head, h("nav.tabs", { "aria-label": "Parts of the job" }, links), tab.element),
    async refresh() {
      const answer = await get(`jobs/${pathOf(route.id)}`, {}, route.signal);
      show(head, heading(answer));
      await tab.update(answer);
    },
  };
}

function heading({ job, sweep }) {
  const parent = { namespace: job.namespace, name: job.parent };
  return [
    h("div.page-head", h("h1", format.reference(job)), status(job.status), progress(job), h("div.actions", actions(job))),
    h("p.command", { title: format.command(job.command) }, format.command(job.command)),
    facts("strip", [
      ["Created", time(job.createdAt)],
      [isFinished(job) ? "Took" : "Elapsed", job.startedAt && format.took(job)],
      ["Runtime", job.runtime.name],
      ["Asked for", format.demand(job.resources)],
      ["Attempt", job.attempt > 1 && job.attempt],
      ["Sweep", sweep && h("a", { href: sweepAddress(sweep) }, sweep.name)],
      ["Rerun of", job.parent && [jobLink(parent), " · ", h("a", { href: compareAddress([parent, job]) }, "compare")]],
    ]),
  ];
}

const actions = (job) => [
  !isFinished(job) && action({
    label: "Stop", busy: "Stopping…", dangerous: true, question: `Stop ${job.name}?`,
    detail: "Its processes are asked to end, and are killed after the job’s grace period. Its log and outputs stay.",
    work: () => post(`jobs/${pathOf(job)}/stop`),
  }),
  action({
    label: "Rerun", busy: "Submitting…", question: `Run ${job.name} again?`,
    detail: "A new job gets the same code, packages and files.",
    async work() {
      const [again] = await post(`jobs/${pathOf(job)}/rerun`);
      location.hash = jobAddress(again);
    },
  }),
];
