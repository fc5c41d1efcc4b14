// Several runs' charts, beside a list of the runs in which each can be hidden.

import { pathOf } from "../api.js";
import { h, show } from "../dom.js";
import { jobLink, swatch } from "../parts.js";
import { chartBoard } from "./grid.js";

// singleOut gives the attributes of an element that, when pointed at, fades every curve but one run's.
export function singleOut(colour) {
  const fade = (wanted) => () => {
    for (const line of document.querySelectorAll(".line")) line.classList.toggle("faded", wanted && line.dataset.run !== String(colour));
  };
  return { onpointerenter: fade(true), onpointerleave: fade(false) };
}

export const isHidden = (route, job) => route.all("hide").includes(pathOf(job));

// comparedCharts' update takes the runs, the names of the metrics, and anything to put above the list.
export function comparedCharts(route) {
  const [legend, board] = [h("aside.legend", { "aria-label": "Runs" }), chartBoard(route)];
  const isShown = ({ jobs }) => !jobs.every((job) => isHidden(route, job));
  const checkbox = (label, checked, jobs) => h("input", {
    type: "checkbox", "aria-label": label, checked, onchange: ({ target }) => route.include("hide", jobs.map(pathOf), !target.checked),
  });

  function update(runs, names, above) {
    const shown = runs.filter(isShown);
    const entry = (run) => h("div.entry", { "data-key": run.label, ...(isShown(run) && singleOut(run.colour)) },
      checkbox(`Show ${run.label}`, isShown(run), run.jobs), swatch(run.colour),
      run.jobs.length > 1 ? h("span", run.label, h("span.muted", ` × ${run.jobs.length}`)) : jobLink(run.jobs[0]));
    show(legend, above,
      h("label.entry.muted", checkbox("Show all", shown.length === runs.length, runs.flatMap(({ jobs }) => jobs)), `${shown.length} of ${runs.length} shown`),
      h("div.entries", runs.map(entry)));
    board.update(shown, names);
  }
  return { element: h("div.compared", legend, board.element), update };
}
