// Chosen jobs together: their curves, their results, and what differs between them.

import { get, pathOf } from "../api.js";
import { imageGrid } from "../charts/images.js";
import { comparedCharts, isHidden, singleOut } from "../charts/legend.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, section, swatch, table } from "../parts.js";
import { groupMenus, membersOf, metricColumn, nameOf, parameterColumn, statusColumn } from "./columns.js";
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
      const { reporting, missing, table: found } = await get("comparison", { job: paths, group: route.all("group") }, route.signal);
      const jobs = new Map(reporting.map(({ job }) => [pathOf(job), job]));
      const rows = found.rows.map((row, index) => {
        const members = membersOf(row).map((id) => jobs.get(pathOf(id)));
        // A job keeps its colour when another is deleted.
        const colour = row.group ? index : paths.indexOf(pathOf(row.job));
        return { ...row, run: { label: members.length > 1 ? labelOf(row, found) : format.reference(row.job), colour, jobs: members } };
      });
      const shownRows = rows.filter(({ run }) => !isHidden(route, run));
      const shownJobs = new Set(shownRows.flatMap(({ run }) => run.jobs));
      show(head, h("div.page-head", h("h1", `Compare ${format.plural(jobs.size, "job")}`)),
        missing && h("p.note.gone", `Deleted, and left out: ${missing.map(format.reference).join(", ")}.`));
      charts.update(rows.map(({ run }) => run), [...new Set(reporting.flatMap(({ metrics }) => metrics))].sort(), groupMenus(route, found.parameters));
      images.update(reporting.filter(({ job }) => shownJobs.has(job)).map(({ job, images: tags }) => ({ job, tags })));
      show(results, shownRows.length > 0 && section("Results", resultTable(shownRows, found)));
      differing.update(shownRows.map(({ run }) => run));
    },
  };
}

// labelOf names a group by the parameters that set it apart, and where those do not, by its first job too.
function labelOf(row, { rows, parameters }) {
  const settings = (group) => parameters.filter((name) => name in group.parameters).map((name) => `${name}=${group.parameters[name]}`).join(" ");
  const ambiguous = !settings(row) || rows.some((other) => other !== row && settings(other) === settings(row));
  return format.listed(ambiguous && format.reference(row.job), settings(row));
}

const resultTable = (rows, { names, parameters }) => table([
  { title: "Job", kind: "wide", cell: (row) => [swatch(row.run.colour), nameOf(row)] },
  statusColumn(rows),
  ...names.metrics.map((name) => metricColumn(name, rows)),
  ...parameters.map(parameterColumn),
], rows, ({ run }) => ({ "data-key": run.label, ...singleOut(run.colour) }));
