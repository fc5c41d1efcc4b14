// The columns of a results table. A row is a job, or a group of jobs that differ only in some parameters.
// A metric's column is named as on the command line: loss, min:loss or max:acc.

import { openDialog } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { jobLink, jobStatus, menu, metric, progress, table } from "../parts.js";

const kinds = [["", "Last"], ["min:", "Lowest"], ["max:", "Highest"]];
const metricOf = (column) => column.replace(/^(min|max):/, "");
export const titleOf = (column) => column.replace(/^min:/, "lowest ").replace(/^max:/, "highest ").replace(/^param:/, "").replace(/^disk:size$/, "size");

// own reads a name that the job chose, which may be one such as "constructor".
const own = (values, name) => (values && Object.hasOwn(values, name) ? values[name] : undefined);

export const membersOf = (row) => row.group?.jobs ?? [row.job];
export const nameOf = (row) => [jobLink(row.job), membersOf(row).length > 1 && h("div.detail", `and ${membersOf(row).length - 1} more`)];

export const statusColumn = (rows) => !rows[0].group && { title: "Status", cell: ({ job }) => [jobStatus(job), progress(job)] };

export function metricColumn(column, rows) {
  const digits = format.digitsFor(rows.map(({ values }) => own(values, column)));
  function cell({ job, values, group }) {
    const [doubt, count] = [own(job.metricDoubts, metricOf(column)), own(group?.counts, column)];
    return [
      metric(own(values, column), digits),
      doubt && h("span.warning", { title: doubt }, " ?"),
      count && h("div.spread", count > 1 && `± ${format.number(group.spread[column], 2)} `, `(${count})`),
    ];
  }
  return { name: column, title: titleOf(column), kind: "number", cell };
}

export const parameterColumn = (name) => ({
  name: `param:${name}`, title: name, kind: "setting", cell: ({ parameters }) => h("div", own(parameters, name) ?? h("span.muted", "–")),
});

// groupMenus has a menu for each parameter that is grouped over, and one for the next.
export function groupMenus(route, differing) {
  const chosen = route.all("group");
  const offered = differing.filter((name) => !chosen.includes(name)).sort();
  return [...chosen, ""].map((current, index) => {
    const options = [current, ...offered].filter(Boolean).map((name) => [name, `${index ? "and" : "Group"} over ${name}`]);
    const choose = (name) => route.set({ group: chosen.toSpliced(index, 1, name), offset: "" });
    return options.length > 0 && menu("Group over", [["", index ? (current ? "(remove)" : "and over…") : "No grouping"], ...options], current, choose);
  });
}

// chooseColumns opens a dialog. shown() gives the present {metrics, parameters}, which the address then takes over.
export function chooseColumns(route, names, shown) {
  const content = h("div.chooser");
  function checkbox(label, key, name, present) {
    const onchange = ({ target }) => {
      const list = [...present.filter((other) => other !== name), ...(target.checked ? [name] : [])];
      route.set({ [key]: list.length ? list : none });
      draw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked: present.includes(name), onchange });
  }
  function draw() {
    const { metrics, parameters } = shown();
    const byName = (title) => ({ title, kind: "wide", cell: (name) => name });
    const byKind = ([prefix, title]) => ({ title, cell: (name) => checkbox(`${title} ${name}`, "column", prefix + name, metrics) });
    show(content,
      table([byName("Metric"), ...kinds.map(byKind)], names.metrics),
      table([byName("Parameter"), { title: "Shown", cell: (name) => checkbox(`Show ${name}`, "param", name, parameters) }], names.parameters));
  }
  function reset() {
    route.set({ column: "", param: "" });
    draw();
  }
  draw();
  openDialog("Columns", content, h("button", { onclick: reset }, "Reset"));
}

// none stands in the address for an empty choice, which is not the same as no choice.
const none = "-";
const usualMetrics = 3;
const usualParameters = () => Math.min(6, Math.max(2, Math.floor((innerWidth - 900) / 130)));

// shownColumns is the reader's choice, or else the commonest metrics and the parameters that differ. What the
// rows are sorted by is always shown.
export function shownColumns(route, { rows, parameters: differing }) {
  const chosen = (key, usual) => (route.get(key) ? route.all(key).filter((name) => name !== none) : usual);
  const [metrics, parameters] = [chosen("column", commonMetrics(rows).slice(0, usualMetrics)), chosen("param", differing.slice(0, usualParameters()))];
  const sort = route.get("sort");
  const including = (list, name) => (list.includes(name) ? list : [name, ...list]);
  if (sort.startsWith("param:")) return { metrics, parameters: including(parameters, titleOf(sort)) };
  return { metrics: sort && sort !== "disk:size" ? including(metrics, sort) : metrics, parameters };
}

// commonMetrics puts first what most of these jobs report, and of that a loss.
function commonMetrics(rows) {
  const uses = Map.groupBy(rows.flatMap(({ values }) => Object.keys(values ?? {}).map(metricOf)), (name) => name);
  const weight = (name) => uses.get(name).length * (/loss/i.test(name) ? 4 : /acc|score|f1/i.test(name) ? 2 : 1);
  return [...uses.keys()].sort((a, b) => weight(b) - weight(a) || a.localeCompare(b));
}
