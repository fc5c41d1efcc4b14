// A job's steps on a timeline, its charts and its images.

import { withQuery } from "../api.js";
import { isResource } from "../charts/chart.js";
import { chartBoard, chartGrid } from "../charts/grid.js";
import { imageGrid } from "../charts/images.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { doubts, empty, isActive, jobAddress, section, status } from "../parts.js";

export function overviewTab(route) {
  const [notes, steps] = [h("div"), h("div.card.timeline")];
  const [metrics, resources, images] = [chartBoard(route), chartGrid(route, "small"), imageGrid(route)];
  const noMetrics = h("div.card", empty("No metrics reported",
    "Log them to TensorBoard, W&B or MLflow, append JSON lines to ", h("code", "$HANDCAR_METRICS"),
    ", or pick them out of the log with ", h("code", "--metric loss"), "."));
  const resourceSection = section("Resources", resources.element);
  return {
    element: h("div", notes, section("Steps", steps), section("Metrics", metrics.element, noMetrics), images.element, resourceSection),
    update({ job, metrics: names, images: tags, lastLines }) {
      const { true: used = [], false: reported = [] } = Object.groupBy(names ?? [], isResource);
      const runs = [{ label: job.name, colour: 0, jobs: [job] }];
      show(notes, outcome(job, lastLines), job.notices?.map((notice) => h("p.note", notice)), doubts(job));
      show(steps, timeline(job));
      metrics.update(runs, reported);
      resources.update(runs, used);
      images.update([{ job, tags }]);
      metrics.element.hidden = reported.length === 0;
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

// stepStatus tells a step that failed from one that was ended: on request, or because another failed.
function stepStatus(job, step) {
  const ended = job.failedStep ? job.failedStep !== step.name : job.endingAs || !(isActive(job) || job.status === "Failed");
  return step.status === "Failed" && ended ? "Stopped" : step.status;
}

function timeline(job) {
  const endOf = (step) => Date.parse(step.finishedAt ?? job.finishedAt) || Date.now();
  const started = job.steps.filter((step) => step.startedAt);
  const first = Math.min(...started.map((step) => Date.parse(step.startedAt)));
  const span = Math.max(1, ...started.map((step) => endOf(step) - first));
  const share = (milliseconds) => `${(100 * milliseconds) / span}%`;
  const bar = (step) => h("div.bar", {
    "data-status": stepStatus(job, step), title: `Started ${format.clock(step.startedAt)}`,
    style: { left: share(Date.parse(step.startedAt) - first), width: share(endOf(step) - Date.parse(step.startedAt)) },
  });
  return job.steps.map((step) => h("div.step", { "data-key": step.name },
    h("a", { href: withQuery(jobAddress(job), { tab: "log", step: step.name }) }, step.name),
    status(stepStatus(job, step)),
    h("div.track", step.startedAt && bar(step)),
    h("span.number", format.took(step)),
    h("span.detail", { title: step.message }, step.message || (step.exitCode ? `exit code ${step.exitCode}` : ""))));
}
