// The list of sweeps.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, keyedByName, metric, sweepAddress, table, time } from "../parts.js";

const statusOrder = ["Complete", "Failed", "Stopped", "Suspended", "Running", "Preparing", "Queued"];

export const goal = ({ direction, metric: name }) => `${format.sentence(direction)} ${name}`;
// With repeats it is a setting that wins, so the seed of its first trial is left out.
export const winningSetting = ({ winner, repeat }) =>
  format.pairs(Object.fromEntries(Object.entries(winner.parameters).filter(([name]) => name !== repeat))).join(" ");

export function tally({ counts }) {
  const present = statusOrder.filter((name) => counts[name]);
  return h("span.progress",
    h("span.tally", present.map((name) => h("span", { "data-status": name, style: { "flex-grow": counts[name] } }))),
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
    { title: "Best trial", kind: "wide", cell: (sweep) => (sweep.winner ? [sweep.winner.name, h("div.detail", h("span.mono", winningSetting(sweep)))] : "–") },
    { title: "Value", kind: "number", cell: ({ winner }) => metric(winner?.mean ?? winner?.value) },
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
