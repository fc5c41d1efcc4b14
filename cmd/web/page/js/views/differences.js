// What `handcar diff` finds between the first of some jobs and each of the others.

import { get, pathOf, wasCutOff } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { oneAtATime } from "../pace.js";
import { changedFiles, empty, failure, section, swatch, table } from "../parts.js";

const fileGroups = { code: "Code", dataset: "Dataset", model: "Model", from: "Starting files" };
const mostSideBySide = 6;

// differences' update takes runs, and of a group looks at the first job. It does not keep the rest of the view waiting.
export function differences(route) {
  const element = h("div");
  let all, compared;
  const redraw = oneAtATime(async () => {
    const runs = all.slice(0, mostSideBySide);
    const jobs = runs.map((run) => run.jobs[0]);
    const state = JSON.stringify([all.length, runs.map(({ label }) => label), jobs.map((job) => [pathOf(job), job.createdAt, job.status, job.attempt])]);
    if (state === compared) return;
    const remark = all.length > runs.length && h("span.muted", `Of the first ${runs.length} that are shown. Hide some to see others.`);
    try {
      const found = runs.length > 1 && whatDiffers(runs, await get("diff", { job: jobs.map(pathOf) }, route.signal));
      show(element, found && section([h("h2", "Differences"), remark], found));
      compared = state;
    } catch (error) {
      if (!wasCutOff(error)) show(element, failure(error));
    }
  });
  return {
    element,
    update(latest) {
      all = latest;
      redraw();
    },
  };
}

// sideBySide takes rows of {name, cells}.
const sideBySide = (runs, rows) => h("div.sides", table([
  { title: h("span.unseen", "What"), kind: "muted", cell: (row) => row.name },
  ...runs.map(({ jobs, colour }, i) => ({ title: [swatch(colour), format.reference(jobs[0])], cell: (row) => row.cells[i] })),
], rows, (row) => ({ "data-key": row.name })));

// merged joins reports, each of the first job against another, into rows with a value for every job.
function merged(reports, group, label) {
  const all = Map.groupBy(reports.flatMap((report) => report[group]), (change) => change.name);
  return [...all].map(([name, [{ a }]]) => {
    const values = [a, ...reports.map((report) => (report[group].find((change) => change.name === name) ?? { b: a }).b)];
    return { name: label(name), cells: values.map((value) => h(value === a ? "span.mono" : "mark.mono", value ?? "–")) };
  });
}

// commands marks the words that the first job lacks, and in the first job those that any other lacks.
function commands(jobs) {
  // A value is the same only after the same word, so that an added flag does not mark all that follow.
  const inContext = (words) => words.map((word, i) => (/^-|=/.test(word) ? word : `${words[i - 1]} ${word}`));
  const [first, ...others] = jobs.map(({ command }) => inContext(command));
  const words = ({ command }, index) => inContext(command).map((word, i) => {
    const shared = (index === 0 ? others : [first]).every((other) => other.includes(word));
    return [h(shared ? "span" : "mark", format.shellWord(command[i], i)), " "];
  });
  const dropped = ({ command }) => {
    const names = new Set(command.map((word) => word.split("=")[0]));
    const flags = jobs[0].command.filter((word) => /^-\D|=/.test(word)).map((word) => word.split("=")[0]).filter((name) => !names.has(name));
    return flags.length > 0 && h("div.muted.dropped", "without ", flags.map((flag) => [h("del.mono", flag), " "]));
  };
  return { name: "Command", cells: jobs.map((job, index) => [h("span.mono.typed", words(job, index)), dropped(job)]) };
}

function whatDiffers(runs, reports) {
  const rows = [
    reports.some((report) => report.command) && commands(runs.map((run) => run.jobs[0])),
    ...merged(reports, "variables", (name) => `$${name}`),
    ...merged(reports, "settings", format.sentence).filter(({ name }) => name !== "Status"),
    ...merged(reports, "packages", (name) => `Package ${name}`),
  ].filter(Boolean);
  const files = reports.flatMap((report) => Object.entries(fileGroups).filter(([group]) => report[group]?.length)
    .map(([group, title]) => changedFiles(`${title}: ${format.reference(report.a)} → ${format.reference(report.b)}`, report[group])));
  return [
    rows.length > 0 && sideBySide(runs, rows),
    files,
    rows.length + files.length === 0 && h("div.card", empty("No differences", "These jobs have the same command, variables, packages, code and files.")),
    [...new Set(reports.flatMap((report) => report.notices))].map((notice) => h("p.muted", `${format.sentence(notice)}.`)),
  ];
}
