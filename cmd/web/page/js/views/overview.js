// A job's steps on a timeline, and its charts.

import { withQuery } from "../api.js";
import { chartGrid, isResource } from "../chart.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, isActive, jobAddress, section, status } from "../parts.js";

export function overviewTab(route) {
  const [notes, steps, noMetrics] = [h("div"), h("div.card.timeline"), h("div.card")];
  const [metrics, resources] = [chartGrid(route.signal), chartGrid(route.signal)];
  resources.element.classList.add("small");
  const resourceSection = section("Resources", resources.element);
  return {
    element: h("div", notes, section("Steps", steps), section("Metrics", metrics.element, noMetrics), resourceSection),
    update({ job, metrics: names, lastLines }) {
      const { true: used = [], false: reported = [] } = Object.groupBy(names ?? [], isResource);
      show(notes, outcome(job, lastLines), job.notices?.map((notice) => h("p.note", notice)));
      show(steps, timeline(job));
      metrics.update([job], reported);
      resources.update([job], used);
      show(noMetrics, empty("No metrics reported",
        "Append JSON lines to ", h("code", "$HANDCAR_METRICS"), ", or pick values out of the log with ", h("code", "--metric loss"), "."));
      noMetrics.hidden = reported.length > 0;
      resourceSection.hidden = used.length === 0;
    },
  };
}

function outcome(job, lastLines) {
  if (isActive(job) || job.status === "Complete") return null;
  return h(job.status === "Failed" ? "div.note.bad" : "div.note", h("strong", job.message),
    lastLines?.length > 0 && [h("pre", lastLines.join("\n")), h("a", { href: jobAddress(job, "log") }, "Read the log")]);
}

function timeline(job) {
  const endOf = (step) => Date.parse(step.finishedAt ?? job.finishedAt) || Date.now();
  const started = job.steps.filter((step) => step.startedAt);
  const first = Math.min(...started.map((step) => Date.parse(step.startedAt)));
  const span = Math.max(1, ...started.map((step) => endOf(step) - first));
  const share = (milliseconds) => `${(100 * milliseconds) / span}%`;
  const bar = (step) => h("div.bar", {
    "data-status": step.status, title: `Started ${format.clock(step.startedAt)}`,
    style: { left: share(Date.parse(step.startedAt) - first), width: share(endOf(step) - Date.parse(step.startedAt)) },
  });
  return job.steps.map((step) => h("div.step", { "data-key": step.name },
    h("a", { href: withQuery(jobAddress(job), { tab: "log", step: step.name }) }, step.name),
    status(step.status),
    h("div.track", step.startedAt && bar(step)),
    h("span.number", format.took(step)),
    h("span.detail", { title: step.message }, step.message || (step.exitCode ? `exit code ${step.exitCode}` : ""))));
}
