// One sweep: its ranking, its leaders' curves, and each parameter against the objective.

import { get, pathOf, post } from "../api.js";
import { comparedCharts, singleOut } from "../charts/legend.js";
import { scatter } from "../charts/scatter.js";
import { action } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { choices, compareAddress, facts, jobLink, jobStatus, metric, pager, progress, section, swatch, table, time, whyFailed } from "../parts.js";
import { goal, tally, winningSetting } from "./sweeps.js";

const mostCharted = 8;
const uses = [["last", "Last value"], ["best", "Best value"]];

export function sweepView(route) {
  const [head, plots, body, charts] = [h("div"), h("div"), h("div"), comparedCharts(route)];
  const curves = section("Leading trials", charts.element);
  return {
    title: route.id.name,
    element: h("div", head, curves, plots, body),
    async refresh() {
      const answer = await get(`sweeps/${pathOf(route.id)}`, { use: route.get("use"), offset: route.get("offset"), outliers: route.get("outliers") }, route.signal);
      const { ranking } = answer;
      const trials = ranking.trials.map((trial, i) => ({ ...trial, job: answer.jobs[i] }));
      const valued = trials.filter((trial) => trial.value !== null).map((trial) => trial.job);
      const charted = valued.slice(0, mostCharted);
      show(head, heading(ranking, valued));
      curves.hidden = charted.length === 0;
      charts.update(charted.map((job, colour) => ({ label: `Trial ${trials.find((trial) => trial.job === job).number}`, colour, jobs: [job] })), [ranking.objective.metric]);
      show(plots, answer.scatters.length > 0 &&
        section("Parameters", h("div.charts.small", answer.scatters.map((plot) => scatter(plot, answer.ranked, ranking)))));
      show(body,
        section([h("h2", "Ranking"), choices("Rank by", uses, ranking.objective.use, (use) => route.set({ use }))],
          trialTable(ranking, trials, charted, answer.causes)),
        pager(answer, Number(route.get("offset")), (offset) => route.set({ offset })));
    },
  };
}

function heading(ranking, valued) {
  const { name, namespace, winner, finished, counts, createdAt } = ranking;
  const ask = (what) => post(`sweeps/${pathOf(ranking)}/${what}`, { created: createdAt });
  return [
    h("div.page-head", h("h1", format.reference(ranking)), tally(ranking), h("div.actions",
      valued.length > 1 && h("a.button.compare", { href: compareAddress(valued) }, `Compare ${valued.length} trials`),
      counts.Failed > 0 && action({
        label: "Rerun failed", busy: "Submitting…", question: `Rerun the failed trials of ${name}?`,
        detail: "Each trial that failed is replaced by a new job with the same values.", work: () => ask("rerun"),
      }),
      !finished && action({
        label: "Stop", busy: "Stopping…", dangerous: true, question: `Stop ${name}?`,
        detail: "Every trial that has not ended is stopped. Those that have keep their ranks.", work: () => ask("stop"),
      }))),
    facts("strip", [
      ["Goal", goal(ranking.objective)],
      ["Search", format.listed(format.sentence(ranking.algorithm), format.plural(ranking.numTrials, "trial"), ranking.seed != null && `seed ${ranking.seed}`)],
      ...(ranking.ended ? [[ranking.failed ? "Failed" : "Ended", format.sentence(ranking.ended)]] : []),
      ["Created", time(createdAt)],
      [finished ? "Winner" : "Leading", winner ? [jobLink({ namespace, name: winner.name }), h("span.mono.muted", ` ${winningSetting(ranking)}`)] : "No trial has a rank"],
    ]),
  ];
}

function trialTable({ objective, repeat, parameters: searched }, trials, charted, causes) {
  const digits = format.digitsFor(trials.map(({ value }) => value));
  const remark = (job) => {
    if (job.reason === "StoppedEarly") return job.message;
    return job.status === "Failed" ? whyFailed(job, causes) : job.metricDoubts?.[objective.metric];
  };
  return table([
    { title: "Rank", kind: "number narrow", cell: (trial) => trial.rank ?? "–" },
    { title: "Trial", kind: "wide", cell: ({ job }) => [charted.includes(job) && swatch(charted.indexOf(job)), jobLink(job), h("div.detail", remark(job))] },
    { title: `${objective.metric} (${objective.use})`, kind: "number", cell: (trial) => h("b", metric(trial.value, digits)) },
    ...(repeat ? [{ title: `Mean over ${repeat}`, kind: "number", cell: ({ mean, spread }) => mean != null && [metric(mean, digits), " ± ", metric(spread)] }] : []),
    { title: "Status", cell: ({ job }) => [jobStatus(job), progress(job)] },
    ...searched.map(({ name }) => ({ title: name, kind: "setting", cell: (trial) => h("div", trial.parameters[name]) })),
    { title: "Took", kind: "number", cell: ({ job }) => format.took(job) },
  ], trials, ({ name, rank, job }) => ({ "data-key": name, class: rank === 1 && "winner", ...(charted.includes(job) && singleOut(charted.indexOf(job))) }));
}
