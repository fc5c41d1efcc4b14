// The table of all jobs, with their parameters and results.

import { get, pathOf } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { choices, compareAddress, empty, failure, menu, mostCompared, pager, searchField, table, time, whyFailed } from "../parts.js";
import { chooseColumns, groupMenus, membersOf, metricColumn, nameOf, parameterColumn, shownColumns, statusColumn, titleOf } from "./columns.js";
import { sizeBook } from "./sizes.js";

const statuses = [
  ["", "All"], ["Preparing,Running", "Running"], ["Queued", "Queued"], ["Complete", "Complete"],
  ["Failed", "Failed"], ["Stopped,Suspended", "Stopped"],
];
const placeholders = {
  search: "Search names, commands and notes", where: "Where (lr<0.01 optimizer=adam)", label: "Labels (a=1 b=2)", namespace: "Namespace",
};
const filters = [...Object.keys(placeholders), "status", "project", "group"];
const noRows = { rows: [], total: 0, parameters: [], names: { metrics: [], parameters: [], projects: [] } };

// The jobs chosen for a comparison outlast a change of filter, page or view.
const chosen = new Map();

export function jobsView(route) {
  const narrow = (values) => route.set({ ...values, offset: "" });
  const fields = Object.entries(placeholders).map(([name, text]) => searchField(name, text, route.get(name), (value) => narrow({ [name]: value })));
  const [head, controls, body] = [h("div.page-head"), h("div.toolbar"), h("div")];
  const sizes = sizeBook(route.signal, draw);
  let answer;

  function choose(ids, wanted) {
    for (const id of ids) {
      if (!wanted) chosen.delete(pathOf(id));
      else if (chosen.size < mostCompared) chosen.set(pathOf(id), id);
    }
    draw();
  }

  const checkbox = (label, ids) => h("input", {
    type: "checkbox", "aria-label": label, checked: ids.every((id) => chosen.has(pathOf(id))), onchange: ({ target }) => choose(ids, target.checked),
  });

  function clear() {
    for (const input of fields) input.value = "";
    narrow(Object.fromEntries(filters.map((name) => [name, ""])));
  }

  function sortable(column) {
    const order = route.get("sort") === column.name && (route.get("order") || "ascending");
    const next = { sort: order === "descending" ? "" : column.name, order: order === "ascending" ? "descending" : "" };
    return { ...column, sort: order, title: h("button.sort", { "data-key": column.name, title: `Sort by ${column.title}`, onclick: () => narrow(next) }, column.title) };
  }

  function jobTable({ rows }) {
    const { metrics, parameters } = shownColumns(route, answer.table);
    const size = ({ job, bytes = sizes.of(job) }) => bytes != null && format.bytes(bytes);
    return table([
      { title: checkbox("Choose all on this page", rows.flatMap(membersOf)), kind: "tick", cell: (row) => checkbox(`Choose ${row.job.name}`, membersOf(row)) },
      { title: "Job", kind: "wide", cell: (row) => [nameOf(row), !row.group && detail(row.job, answer.causes)] },
      statusColumn(rows),
      ...[...metrics.map((name) => metricColumn(name, rows)), ...parameters.map(parameterColumn)].map(sortable),
      ...(rows[0].group ? [] : [
        { title: "Took", kind: "number", cell: ({ job }) => format.took(job) },
        sortable({ name: "disk:size", title: "Size", kind: "number", cell: size }),
        { title: "Created", kind: "number muted", cell: ({ job }) => time(job.createdAt) },
      ]),
    ], rows, ({ job }) => ({ "data-key": pathOf(job) }));
  }

  function nothing() {
    const clearButton = h("button", { onclick: clear }, "Clear the filters");
    if (answer.error) return [failure(answer.error), empty("No jobs match", clearButton)];
    if (answer.table.total > 0) return empty("No jobs on this page");
    if (filters.some(route.get)) return empty("No jobs match", clearButton);
    return empty("No jobs yet", "Start one with ", h("code", "handcar run train.py"), ", and it appears here.");
  }

  function menus({ names, parameters }) {
    const including = (list, name) => [...new Set([...list, name])].filter(Boolean);
    const orders = including([...names.metrics, ...names.parameters.map((name) => `param:${name}`), "disk:size"], route.get("sort"));
    const projects = including(names.projects, route.get("project"));
    const unshown = parameters.filter((name) => !shownColumns(route, answer.table).parameters.includes(name));
    return [
      (projects.length > 1 || route.get("project")) &&
        menu("Project", [["", "All projects"], ...projects.map((path) => [path, projectName(path, projects)])], route.get("project"), (project) => narrow({ project })),
      menu("Order", [["", "Newest first"], ...orders.map((name) => [name, `By ${titleOf(name)}`])], route.get("sort"), (sort) => narrow({ sort, order: "" })),
      groupMenus(route, parameters),
      h("button", {
        title: unshown.length > 0 && `These also differ: ${unshown.join(", ")}`, onclick: () => chooseColumns(route, names, () => shownColumns(route, answer.table)),
      }, unshown.length > 0 ? `Columns (+${unshown.length})` : "Columns"),
    ];
  }

  function draw() {
    const { table: found, pageSize } = answer;
    show(head, h("h1", "Jobs"), h("span.muted", found.rows[0]?.group ? format.plural(found.total, "group") : format.count(found.total)), selection(route, draw));
    show(controls, choices("Status", statuses, route.get("status"), (status) => narrow({ status })), h("div.actions", menus(found)));
    show(body, found.rows.length ? jobTable(found) : nothing(), pager({ total: found.total, pageSize }, Number(route.get("offset")), (offset) => route.set({ offset })));
  }

  return {
    title: "Jobs",
    element: h("div", head, h("div.toolbar", fields), controls, body, keyHints()),
    async refresh() {
      answer = await get("jobs", route.values(), route.signal).catch((error) => {
        if (error.status !== 400) throw error;
        return { table: noRows, pageSize: 0, error };
      });
      draw();
      sizes.update(answer.table.rows.filter(({ group }) => !group).map(({ job }) => job));
    },
  };
}

// projectName is a project's folder, or its path where another has a folder of that name.
function projectName(path, all) {
  const folder = (one) => one.split("/").at(-1);
  return all.some((other) => other !== path && folder(other) === folder(path)) ? path : folder(path);
}

function detail(job, causes) {
  const why = (job.status === "Failed" && whyFailed(job, causes)) || (job.status === "Queued" && job.message);
  const command = format.command(job.command);
  return [why ? h("div.detail", { title: why }, why) : h("div.detail.mono", { title: command }, command), job.note && h("div.detail.noted", job.note)];
}

function selection(route, redraw) {
  if (chosen.size === 0) return h("div.actions.muted", "Tick jobs to compare them");
  const clear = () => {
    chosen.clear();
    redraw();
  };
  const link = h("a.button.primary.compare", { href: compareAddress([...chosen.values()], route.all("group")) }, `Compare ${chosen.size} jobs`);
  return h("div.actions", chosen.size === mostCompared && h("span.muted", "No more can be compared"),
    h("button.quiet", { onclick: clear }, "Clear"), chosen.size > 1 ? link : h("span.muted", "Tick one more"));
}

const keyHints = () => h("p.hints",
  [["/", "search"], ["j k", "move"], ["Enter", "open"], ["x", "tick"], ["c", "compare"]]
    .map(([keys, what]) => h("span", keys.split(" ").map((key) => h("kbd", key)), what)));
