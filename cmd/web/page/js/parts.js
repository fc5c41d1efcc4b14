// Pieces that several views share.

import { pathOf, withQuery } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";

export const isActive = (job) => job.status === "Preparing" || job.status === "Running";
export const isFinished = (job) => ["Complete", "Failed", "Stopped"].includes(job.status);

export const jobAddress = (id, tab) => withQuery(`#/job/${pathOf(id)}`, { tab });
export const sweepAddress = (id) => `#/sweep/${pathOf(id)}`;
export const compareAddress = (ids) => withQuery("#/compare", { job: ids.map(pathOf) });
export const jobLink = (id) => h("a.name", { href: jobAddress(id) }, format.reference(id));

// mostCompared is the number of colours in chart.css.
export const mostCompared = 8;
export const swatch = (index) => h(`span.swatch.series-${index}`);

export const status = (name) => h("span.status", { "data-status": name }, name);

export const metric = (value) => h(typeof value === "string" ? "span.not-finite" : "span", { title: value }, format.number(value));

export const meter = (share, label) => h("progress", { max: 1, value: Math.min(1, share), "aria-label": label });

// progress is a running job's own estimate.
export function progress(job) {
  if (job.progress == null || !isActive(job)) return null;
  const left = job.expectedEnd && `${format.duration(Date.parse(job.expectedEnd) - Date.now())} left`;
  return h("span.progress", meter(job.progress / 100, "Progress"), format.listed(`${job.progress}%`, left));
}

export const time = (when) => h("time", { datetime: when, title: format.clock(when) }, format.ago(when));

export const empty = (title, ...advice) => h("div.empty", h("strong", title), advice.length > 0 && h("p", advice));

export const failure = (error) => h("p.note.bad", { role: "alert" }, format.sentence(error.message));

export const section = (title, ...content) => h("section", h("div.section-head", typeof title === "string" ? h("h2", title) : title), content);

// facts lists [name, value] pairs, less those without a value.
export const facts = (kind, pairs) => h(`dl.${kind}`, pairs.filter((pair) => pair?.[1]).map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value))));

// table takes columns of {title, cell(row, index), kind, sort}, and skips those that are false.
export function table(columns, rows, attributes = () => ({})) {
  const shown = columns.filter(Boolean);
  const head = shown.map(({ title, kind, sort }) => h("th", { scope: "col", class: kind, "aria-sort": sort }, title));
  const line = (row, index) => h("tr", attributes(row), shown.map(({ cell, kind }) => h("td", { class: kind }, cell(row, index))));
  return h("div.card.scroll", h("table", h("thead", h("tr", head)), h("tbody", rows.map(line))));
}

export const keyedByName = (row) => ({ "data-key": pathOf(row) });

// choices is a row of buttons of which one is pressed, from [value, label] pairs.
export const choices = (label, options, current, choose) =>
  h("div.choices", { role: "group", "aria-label": label },
    options.map(([value, text]) => h("button", { "aria-pressed": String(value === current), onclick: () => choose(value) }, text)));

export const menu = (label, options, current, choose) =>
  h("select", { "aria-label": label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === current }, text)));

export function pager({ total, pageSize }, offset, turn) {
  if (total <= pageSize && offset === 0) return null;
  return h("div.pager",
    `${format.count(Math.min(total, offset + 1))}–${format.count(Math.min(total, offset + pageSize))} of ${format.count(total)}`,
    h("button", { disabled: offset === 0, onclick: () => turn(Math.max(0, offset - pageSize) || "") }, "Previous"),
    h("button", { disabled: offset + pageSize >= total, onclick: () => turn(offset + pageSize) }, "Next"));
}
