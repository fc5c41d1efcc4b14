// A chart for each metric, and the controls that they share.

import { h, show } from "../dom.js";
import { afterPause } from "../pace.js";
import { choices, searchField } from "../parts.js";
import { chart, isResource, resourceTitles, zoomKey } from "./chart.js";

// A loss comes first, and resources last.
const placeOf = (name) => (isResource(name) ? 2 + [...resourceTitles.keys()].indexOf(name) : Number(!/loss/i.test(name)));

// chartGrid's update takes the runs and the names of the metrics. Call it whenever the jobs may have changed.
export function chartGrid(route, size) {
  const element = h("div.charts", { class: size });
  const charts = new Map();
  function update(runs, names) {
    for (const name of names) if (!charts.has(name)) charts.set(name, chart(name, route));
    show(element, names.toSorted((a, b) => placeOf(a) - placeOf(b)).map((name) => charts.get(name).element));
    for (const name of names) charts.get(name).update(runs);
  }
  return { element, update };
}

const enoughToSearch = 5;

// chartBoard is a chartGrid under its controls.
export function chartBoard(route) {
  const [grid, controls, none] = [chartGrid(route), h("div.controls"), h("p.muted")];
  const search = searchField("metric", "Find a metric", route.get("metric"), (metric) => route.set({ metric }));
  const setOutliers = ({ target }) => route.set({ outliers: target.checked ? "" : "shown" });
  const smooth = afterPause(100, (weight) => route.set({ smooth: Number(weight) || "" }));

  function update(runs, names) {
    const setAxis = (x) => route.set({ x, ...Object.fromEntries(names.map((name) => [zoomKey(name), ""])) });
    const weight = Number(route.get("smooth"));
    show(controls,
      h("label.option", "Smoothing",
        h("input", { type: "range", min: 0, max: 0.99, step: 0.01, value: weight, oninput: ({ target }) => smooth(target.value) }), h("output", weight.toFixed(2))),
      choices("X-axis", [["", "Step"], ["time", "Time"]], route.get("x"), setAxis),
      h("label.option", h("input", { type: "checkbox", checked: !route.get("outliers"), onchange: setOutliers }), "Ignore outliers"));
    const sought = route.get("metric").toLowerCase();
    const found = names.filter((name) => name.toLowerCase().includes(sought));
    search.hidden = names.length < enoughToSearch && !sought;
    show(none, found.length === 0 && (names.length ? "No metric matches." : "No metrics reported."));
    grid.update(runs, found);
  }
  return { element: h("div.board", h("div.toolbar", controls, search), none, grid.element), update };
}
