// Chosen jobs together: their curves, their results, and what differs between them.

import { get, pathOf } from "../api.js";
import { imageGrid } from "../charts/images.js";
import { comparedCharts, isHidden, singleOut } from "../charts/legend.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, jobLink, jobStatus, metric, section, swatch, table } from "../parts.js";
import { differences } from "./differences.js";

export function compareView(route) {
  const paths = [...new Set(route.all("job"))];
  if (paths.length === 0) {
    return { title: "Compare", refresh() {}, element: empty("Nothing to compare", "Tick two or more in the ", h("a", { href: "#/jobs" }, "table of jobs"), ".") };
  }
  const [head, results, charts, images, differing] = [h("div"), h("div"), comparedCharts(route), imageGrid(route), differences(route)];
  return {
    title: "Compare",
    element: h("div", head, charts.element, images.element, results, differing.element),
    async refresh() {
      const { reporting, missing } = await get("comparison", { job: paths }, route.signal);
      // A job keeps its colour when another is hidden or deleted.
      const runs = reporting.map(({ job }) => ({ label: format.reference(job), colour: paths.indexOf(pathOf(job)), jobs: [job] }));
      const shown = runs.filter(({ jobs }) => !isHidden(route, jobs[0]));
      show(head, h("div.page-head", h("h1", `Compare ${format.plural(runs.length, "job")}`)),
        missing && h("p.note.gone", `Deleted, and left out: ${missing.map(format.reference).join(", ")}.`));
      charts.update(runs, [...new Set(reporting.flatMap(({ metrics }) => metrics))].sort());
      images.update(reporting.filter(({ job }) => !isHidden(route, job)).map(({ job, images: tags }) => ({ job, tags })));
      show(results, shown.length > 0 && section("Results", resultTable(shown)));
      differing.update(shown);
    },
  };
}

function resultTable(runs) {
  const names = [...new Set(runs.flatMap(({ jobs: [job] }) => Object.keys(job.metrics ?? {})))].sort();
  return table([
    { title: "Job", kind: "wide", cell: ({ colour, jobs: [job] }) => [swatch(colour), jobLink(job)] },
    { title: "Status", cell: ({ jobs: [job] }) => jobStatus(job) },
    ...names.map((name) => ({ title: name, kind: "number", cell: ({ jobs: [job] }) => metric(job.metrics?.[name]) })),
  ], runs, ({ label, colour }) => ({ "data-key": label, ...singleOut(colour) }));
}
