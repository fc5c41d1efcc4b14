// The list of sweeps, and the ranking of one.

import { get, pathOf, post } from "../api.js";
import { chartGrid } from "../chart.js";
import { action } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { choices, compareAddress, empty, facts, jobLink, keyedByName, metric, mostCompared, pager, progress, section, status, swatch, sweepAddress, table, time } from "../parts.js";

const statusOrder = ["Complete", "Failed", "Stopped", "Suspended", "Running", "Preparing", "Queued"];

const goal = ({ direction, metric: name }) => `${format.sentence(direction)} ${name}`;
const parameters = (trial) => Object.entries(trial.parameters).map((pair) => pair.join("=")).join(" ");

function tally({ counts }) {
  const present = statusOrder.filter((name) => counts[name]);
  return h("span.progress",
    h("span.tally", present.map((name) => h("span", { "data-status": name, style: { flexGrow: counts[name] } }))),
    format.listed(...present.map((name) => `${format.count(counts[name])} ${name.toLowerCase()}`)));
}

export function sweepsView(route) {
  const body = h("div");
  const columns = [
    { title: "Sweep", kind: "wide", cell: (sweep) => [
      h("a.name", { href: sweepAddress(sweep) }, format.reference(sweep)),
      h("div.detail", `${goal(sweep.objective)} over ${sweep.parameters.map(({ name }) => name).join(", ")}`),
    ] },
    { title: "Trials", cell: tally },
    { title: "Best trial", kind: "wide", cell: ({ winner }) => (winner ? [winner.name, h("div.detail.mono", parameters(winner))] : "–") },
    { title: "Value", kind: "number", cell: ({ winner }) => metric(winner?.value) },
    { title: "Created", kind: "number muted", cell: (sweep) => time(sweep.createdAt) },
  ];
  const none = () => empty("No sweeps yet", "Start one with ", h("code", "handcar sweep --param lr=1e-4,1e-3 --minimize loss train.py"));
  return {
    title: "Sweeps",
    element: h("div", h("div.page-head", h("h1", "Sweeps")), body),
    async refresh() {
      const sweeps = await get("sweeps", {}, route.signal);
      show(body, sweeps.length ? table(columns, sweeps, keyedByName) : none());
    },
  };
}

export function sweepView(route) {
  const [head, body, charts] = [h("div"), h("div"), chartGrid(route.signal)];
  return {
    title: route.id.name,
    element: h("div", head, h("section", charts.element), body),
    async refresh() {
      const answer = await get(`sweeps/${pathOf(route.id)}`, Object.fromEntries(route.query), route.signal);
      const { ranking } = answer;
      const trials = ranking.trials.map((trial, i) => ({ ...trial, job: answer.jobs[i] }));
      const charted = trials.filter((trial) => trial.value !== null).slice(0, mostCompared).map((trial) => trial.job);
      const uses = [["last", "Last value"], ["best", "Best value"]];
      show(head, heading(ranking, charted));
      charts.update(charted, charted.length ? [ranking.objective.metric] : []);
      show(body,
        section([h("h2", "Ranking"), choices("Rank by", uses, ranking.objective.use, (use) => route.set({ use }))], trialTable(ranking, trials, charted)),
        pager(answer, Number(route.query.get("offset")), (offset) => route.set({ offset })));
    },
  };
}

function heading(ranking, charted) {
  const { name, namespace, winner, finished, counts } = ranking;
  const path = `sweeps/${pathOf(ranking)}`;
  return [
    h("div.page-head", h("h1", format.reference(ranking)), tally(ranking), h("div.actions",
      charted.length > 1 && h("a.button.compare", { href: compareAddress(charted) }, `Compare these ${charted.length}`),
      counts.Failed > 0 && action({
        label: "Rerun failed", busy: "Submitting…", question: `Rerun the failed trials of ${name}?`,
        detail: "Each trial that failed is replaced by a new job with the same values.", work: () => post(`${path}/rerun`),
      }),
      !finished && action({
        label: "Stop", busy: "Stopping…", dangerous: true, question: `Stop ${name}?`,
        detail: "Every trial that has not ended is stopped. Those that have keep their ranks.", work: () => post(`${path}/stop`),
      }))),
    facts("strip", [
      ["Goal", goal(ranking.objective)],
      ["Search", format.listed(format.sentence(ranking.algorithm), format.plural(ranking.numTrials, "trial"), ranking.seed != null && `seed ${ranking.seed}`)],
      ["Created", time(ranking.createdAt)],
      [finished ? "Winner" : "Leading", winner ? [jobLink({ namespace, name: winner.name }), h("span.mono.muted", ` ${parameters(winner)}`)] : "No trial has completed with a value"],
    ]),
  ];
}

const trialTable = (ranking, trials, charted) => table([
  { title: "Rank", kind: "number narrow", cell: (trial) => trial.rank ?? "–" },
  { title: "Trial", kind: "wide", cell: ({ job }) => [swatch(charted.indexOf(job)), jobLink(job), job.status === "Failed" && h("div.detail", job.message)] },
  ...ranking.parameters.map(({ name }) => ({ title: name, kind: "number", cell: (trial) => h("span.mono", trial.parameters[name]) })),
  { title: `${ranking.objective.metric} (${ranking.objective.use})`, kind: "number", cell: (trial) => h("b", metric(trial.value)) },
  { title: "Status", cell: ({ job }) => [status(job.status), progress(job)] },
  { title: "Took", kind: "number", cell: ({ job }) => format.took(job) },
], trials, (trial) => ({ "data-key": trial.name, class: trial.rank === 1 && "winner" }));
