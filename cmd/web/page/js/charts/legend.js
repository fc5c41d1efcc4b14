// Several runs' charts, beside a list of the runs in which each can be hidden.

import { pathOf } from "../api.js";
import { h, show } from "../dom.js";
import { jobAddress, swatch } from "../parts.js";
import { isResource } from "./chart.js";
import { chartBoard, chartGrid } from "./grid.js";

// singleOut gives the attributes of an element that, when pointed at, fades every curve but one run's.
export function singleOut(colour) {
  const fade = (wanted) => () => {
    for (const line of document.querySelectorAll(".line")) line.classList.toggle("faded", wanted && line.dataset.run !== String(colour));
  };
  return { onpointerenter: fade(true), onpointerleave: fade(false) };
}

export const isHidden = (route, { jobs }) => jobs.every((job) => route.all("hide").includes(pathOf(job)));

// comparedCharts' update takes the runs, the names of the metrics, and anything to put above the list.
export function comparedCharts(route) {
  const [legend, board, resources] = [h("aside.legend", { "aria-label": "Runs" }), chartBoard(route), chartGrid(route, "small")];
  const isShown = (run) => !isHidden(route, run);
  const checkbox = (label, checked, jobs) => h("input", {
    type: "checkbox", "aria-label": label, checked, onchange: ({ target }) => route.include("hide", jobs.map(pathOf), !target.checked),
  });

  function update(runs, names, above) {
    const shown = runs.filter(isShown);
    const entry = (run) => h("div.entry", { "data-key": run.label, ...(isShown(run) && singleOut(run.colour)) },
      checkbox(`Show ${run.label}`, isShown(run), run.jobs), swatch(run.colour),
      run.jobs.length > 1 ? h("span", run.label, h("span.muted", ` × ${run.jobs.length}`)) : h("a.name", { href: jobAddress(run.jobs[0]) }, run.label));
    show(legend, above,
      h("label.entry.muted", checkbox("Show all", shown.length === runs.length, runs.flatMap(({ jobs }) => jobs)), `${shown.length} of ${runs.length} shown`),
      h("div.entries", runs.map(entry)));
    board.update(shown, names.filter((name) => !isResource(name)));
    resources.update(shown, names.filter(isResource));
  }
  return { element: h("div.compared", legend, h("div", board.element, resources.element)), update };
}
