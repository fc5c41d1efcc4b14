// Chosen jobs side by side: their curves, and what differs between them.

import { get, pathOf } from "../api.js";
import { chartGrid } from "../chart.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, jobLink, metric, section, status, swatch, table } from "../parts.js";

const fileGroups = { code: "Code", dataset: "Dataset", model: "Model", from: "Starting files" };
const filesShown = 100;

export function compareView(route) {
  const ids = route.query.getAll("job").map((path) => path.split("/")).map(([namespace, name]) => ({ namespace, name }));
  const [legend, differences, charts] = [h("div.legend"), h("div"), chartGrid(route.signal)];
  const curves = section("Curves", charts.element);
  if (ids.length < 2) {
    return { title: "Compare", refresh() {}, element: empty("Nothing to compare", "Tick two or more in the ", h("a", { href: "#/jobs" }, "table of jobs"), ".") };
  }
  let reports, compared;
  return {
    title: "Compare",
    element: h("div", h("div.page-head", h("h1", `Compare ${ids.length} jobs`)), legend, curves, differences),
    async refresh() {
      const answers = await Promise.all(ids.map((id) => get(`jobs/${pathOf(id)}`, {}, route.signal)));
      const jobs = answers.map(({ job }) => job);
      const names = [...new Set(answers.flatMap(({ metrics }) => metrics ?? []))].sort();
      const state = JSON.stringify(jobs.map((job) => [job.status, job.attempt]));
      if (state !== compared) [reports, compared] = [await get("diff", { job: jobs.map(pathOf) }, route.signal), state];
      show(legend, jobs.map((job, i) => h("span", swatch(i), jobLink(job))));
      charts.update(jobs, names);
      curves.hidden = names.length === 0;
      show(differences,
        section("Results", sideBySide(jobs, results(jobs))),
        section("Differences", whatDiffers(jobs, reports)));
    },
  };
}

// sideBySide takes rows of {name, cells}.
const sideBySide = (jobs, rows) => h("div.sides", table(
  [{ title: h("span.unseen", "What"), kind: "muted", cell: (row) => row.name }, ...jobs.map((job, i) => ({ title: [swatch(i), job.name], cell: (row) => row.cells[i] }))],
  rows, (row) => ({ "data-key": row.name })));

function results(jobs) {
  const values = jobs.map((job) => new Map(Object.entries(job.metrics ?? {})));
  const names = [...new Set(values.flatMap((own) => [...own.keys()]))].sort();
  return [
    { name: "Status", cells: jobs.map((job) => status(job.status)) },
    { name: "Took", cells: jobs.map(format.took) },
    ...names.map((name) => ({ name, cells: values.map((own) => metric(own.get(name))) })),
  ];
}

// merged joins reports, each of the first job against another, into rows with a value for every job.
function merged(reports, group, label) {
  const all = Map.groupBy(reports.flatMap((report) => report[group]), (change) => change.name);
  return [...all].map(([name, [{ a }]]) => {
    const values = [a, ...reports.map((report) => (report[group].find((change) => change.name === name) ?? { b: a }).b)];
    return { name: label(name), cells: values.map((value) => h(value === a ? "span.mono" : "mark.mono", value ?? "–")) };
  });
}

function commands(jobs) {
  // A value is the same only after the same word, so that an added flag does not mark all that follow.
  const inContext = (words) => words.map((word, i) => (word.startsWith("-") ? word : `${words[i - 1]} ${word}`));
  const first = new Set(inContext(jobs[0].command));
  const words = ({ command }) => inContext(command).map((word, i) => [h(first.has(word) ? "span" : "mark", format.command([command[i]])), " "]);
  return { name: "Command", cells: jobs.map((job) => h("span.mono", words(job))) };
}

function whatDiffers(jobs, reports) {
  const rows = [
    reports.some((report) => report.command) && commands(jobs),
    ...merged(reports, "variables", (name) => `$${name}`),
    ...merged(reports, "settings", format.sentence).filter(({ name }) => name !== "Status"),
    ...merged(reports, "packages", (name) => `Package ${name}`),
  ].filter(Boolean);
  const files = reports.flatMap((report) => Object.keys(fileGroups).filter((group) => report[group]?.length).map((group) => changedFiles(report, group)));
  return [
    rows.length > 0 && sideBySide(jobs, rows),
    files,
    rows.length + files.length === 0 && h("div.card", empty("No differences", "These jobs have the same command, variables, packages, code and files.")),
    [...new Set(reports.flatMap((report) => report.notices))].map((notice) => h("p.muted", `${format.sentence(notice)}.`)),
  ];
}

function changedFiles(report, group) {
  const files = report[group];
  const patchLine = (line) => h("div", { class: { "+": "added", "-": "removed", "@": "muted" }[line[0]] }, line);
  return h("details.card.files", { "data-key": `${pathOf(report.b)} ${group}` },
    h("summary", `${fileGroups[group]}: ${report.a.name} → ${report.b.name}`, h("span.muted", format.plural(files.length, "file"))),
    files.slice(0, filesShown).map((file) => h("div.file",
      h("span.mono", file.path), h("span.muted", file.change),
      file.patch && h("pre", file.patch.trimEnd().split("\n").slice(2).map(patchLine)))),
    files.length > filesShown && h("div.file.muted", h("code", "handcar diff"), " lists the rest."));
}
