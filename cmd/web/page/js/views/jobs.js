// The table of all jobs.

import { get, pathOf } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { choices, compareAddress, empty, failure, jobLink, jobStatus, keyedByName, menu, metric, mostCompared, pager, progress, table, time, whyFailed } from "../parts.js";

const statuses = [
  ["", "All"], ["Preparing,Running", "Running"], ["Queued", "Queued"], ["Complete", "Complete"],
  ["Failed", "Failed"], ["Stopped,Suspended", "Stopped"],
];
const filters = ["search", "status", "namespace", "label"];
const metricColumns = 3;

// The jobs chosen for a comparison outlast a change of filter, page or view.
const chosen = new Map();

export function jobsView(route) {
  const value = (name) => route.get(name);
  const narrow = (values) => route.set({ ...values, offset: "" });
  const field = (name, placeholder) =>
    h(`input.${name}`, { type: "search", placeholder, "aria-label": placeholder, value: value(name), oninput: (event) => narrow({ [name]: event.target.value.trim() }) });
  const fields = [field("search", "Search names, commands and labels"), field("namespace", "Namespace"), field("label", "Label (key=value)")];
  const [head, statusChoice, sorting, body] = [h("div.page-head"), h("div"), h("div"), h("div")];
  let answer;

  function choose(job, wanted) {
    if (wanted) chosen.set(pathOf(job), job);
    else chosen.delete(pathOf(job));
    draw();
  }

  function clear() {
    for (const input of fields) input.value = "";
    narrow(Object.fromEntries(filters.map((name) => [name, ""])));
  }

  function metricColumn(name) {
    const order = value("sort") === name && (value("order") || "ascending");
    const next = { sort: order === "descending" ? "" : name, order: order === "ascending" ? "descending" : "" };
    return {
      title: h("button.sort", { "data-key": name, title: `Sort by ${name}`, onclick: () => narrow(next) }, name),
      kind: "number", sort: order, cell: (job) => metric(new Map(Object.entries(job.metrics ?? {})).get(name)),
    };
  }

  const checkbox = (job) => h("input", {
    type: "checkbox", "aria-label": `Choose ${job.name}`, checked: chosen.has(pathOf(job)),
    disabled: chosen.size >= mostCompared && !chosen.has(pathOf(job)), onchange: (event) => choose(job, event.target.checked),
  });

  function jobTable(names) {
    const shown = names.slice(0, metricColumns);
    if (value("sort") && !shown.includes(value("sort"))) shown.splice(metricColumns - 1, 1, value("sort"));
    return table([
      { title: h("span.unseen", "Choose"), kind: "tick", cell: checkbox },
      { title: "Job", kind: "wide", cell: (job) => [jobLink(job), detail(job, answer.lastLines)] },
      { title: "Status", cell: (job) => [jobStatus(job), progress(job)] },
      ...shown.map(metricColumn),
      { title: "Took", kind: "number", cell: format.took },
      { title: "Created", kind: "number muted", cell: (job) => time(job.createdAt) },
    ], answer.jobs, keyedByName);
  }

  function nothing() {
    if (answer.error) return failure(answer.error);
    if (answer.total > 0) return empty("No jobs on this page");
    if (filters.some(value)) return empty("No jobs match", h("button", { onclick: clear }, "Clear the filters"));
    return empty("No jobs yet", "Start one with ", h("code", "handcar run train.py"), ", and it appears here.");
  }

  function draw() {
    const names = commonMetrics(answer.jobs);
    const sortable = [...new Set([...names, value("sort")])].filter(Boolean).sort();
    show(head, h("h1", "Jobs"), h("span.muted", format.count(answer.total)), selection(draw));
    show(statusChoice, choices("Status", statuses, value("status"), (status) => narrow({ status })));
    show(sorting, menu("Order", [["", "Newest first"], ...sortable.map((name) => [name, `By ${name}`])], value("sort"), (sort) => narrow({ sort, order: "" })));
    show(body, answer.jobs.length ? jobTable(names) : nothing(), pager(answer, Number(value("offset")), (offset) => route.set({ offset })));
  }

  return {
    title: "Jobs",
    element: h("div", head, h("div.toolbar", fields, statusChoice, sorting), body, keyHints()),
    async refresh() {
      answer = await get("jobs", route.values(), route.signal).catch((error) => {
        if (error.status !== 400) throw error;
        return { jobs: [], total: 0, pageSize: 0, error };
      });
      draw();
    },
  };
}

function detail(job, lastLines) {
  const explained = job.status === "Failed" || job.status === "Queued";
  const text = explained ? whyFailed(job, lastLines) : format.command(job.command);
  return h(explained ? "div.detail" : "div.detail.mono", { title: text }, text);
}

// commonMetrics puts first what most of these jobs report, and of that a loss.
function commonMetrics(jobs) {
  const uses = Map.groupBy(jobs.flatMap((job) => Object.keys(job.metrics ?? {})), (name) => name);
  const weight = (name) => uses.get(name).length * (/loss/i.test(name) ? 4 : /acc|score|f1/i.test(name) ? 2 : 1);
  return [...uses.keys()].sort((a, b) => weight(b) - weight(a) || a.localeCompare(b));
}

function selection(redraw) {
  if (chosen.size === 0) return h("div.actions.muted", "Tick jobs to compare them");
  const clear = () => {
    chosen.clear();
    redraw();
  };
  return h("div.actions", h("button.quiet", { onclick: clear }, "Clear"),
    chosen.size > 1 ? h("a.button.primary.compare", { href: compareAddress([...chosen.values()]) }, `Compare ${chosen.size} jobs`) : h("span.muted", "Tick one more"));
}

const keyHints = () => h("p.hints",
  [["/", "search"], ["j k", "move"], ["Enter", "open"], ["x", "tick"], ["c", "compare"]].map(([keys, what]) => h("span", keys.split(" ").map((key) => h("kbd", key)), what)));
