// Pieces that several views share.

import { pathOf, withQuery } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";

export const isActive = (job) => job.status === "Preparing" || job.status === "Running";
export const isFinished = (job) => ["Complete", "Failed", "Stopped"].includes(job.status);

export const jobAddress = (id, tab) => withQuery(`#/job/${pathOf(id)}`, { tab });
export const sweepAddress = (id) => `#/sweep/${pathOf(id)}`;
export const compareAddress = (ids, group) => withQuery("#/compare", { job: ids.map(pathOf), group });
export const jobLink = (id) => h("a.name", { href: jobAddress(id) }, format.reference(id));

// mostCompared is the server's limit.
export const mostCompared = 100;

// painted gives the attributes that colour a run: from the eight of chart.css, and then from hues that lie far apart.
export function painted(index) {
  const hue = (index * 137.5) % 360;
  const colour = index < 8 ? `var(--series-${index})` : `light-dark(oklch(${0.5 + (index % 3) / 12} 0.15 ${hue}), oklch(${0.66 + (index % 3) / 12} 0.13 ${hue}))`;
  return { "data-run": index, style: { "--series": colour } };
}
export const swatch = (index) => h("span.swatch", painted(index));

export const status = (name) => h("span.status", { "data-status": name }, name);

// jobStatus also tells of a job that has been asked to end, and is using its grace period.
export const jobStatus = (job) => status({ Stopped: "Stopping", Suspended: "Suspending" }[job.endingAs] ?? job.status);

export const metric = (value, digits) => h(typeof value === "string" ? "span.not-finite" : "span", { title: value }, format.number(value, digits));

// copyable is a command, and a button that copies it.
export function copyable(words) {
  const text = format.command(words);
  async function copy({ target }) {
    target.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Select it to copy");
  }
  return h("div.command", h("code", text), h("button.quiet", { "aria-label": "Copy the command", onclick: copy }, "Copy"));
}

// patch shows a unified diff, less the two lines that name the file.
const patch = (text) => h("pre", text.trimEnd().split("\n").slice(2).map((line) => h("div", { class: { "+": "added", "-": "removed", "@": "muted" }[line[0]] }, line)));

const filesShown = 100;

// changedFiles lists files of {path, change, patch}, under a title that folds them away.
export const changedFiles = (title, files, open) => h("details.card.files", { "data-key": title, open },
  h("summary", title, h("span.muted", format.plural(files.length, "file"))),
  files.slice(0, filesShown).map((file) => h("div.file", h("span.mono", file.path), h("span.muted", file.change), file.patch && patch(file.patch))),
  files.length > filesShown && h("div.file.muted", `and ${format.count(files.length - filesShown)} more`));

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

// whyFailed adds the exception, or the log's last line. The server gives those causes by job.
export const whyFailed = (job, causes) => [job.message, causes[pathOf(job)]].filter(Boolean).join(": ");

// doubts says why some of a job's metrics are not ranked.
export const doubts = (job) => Object.entries(job.metricDoubts ?? {}).map(([name, why]) => h("p.note", h("strong", `${name}: `), why));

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
  h("select", { "data-key": label, "aria-label": label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === current }, text)));

export const searchField = (name, placeholder, value, change) =>
  h(`input.${name}`, { type: "search", placeholder, "aria-label": placeholder, value, oninput: (event) => change(event.target.value.trim()) });

export const toggle = (label, pressed, change) => h("button.quiet", { "data-key": label, "aria-pressed": String(pressed), onclick: () => change(!pressed) }, label);

export function pager({ total, pageSize }, offset, turn) {
  if (total <= pageSize && offset === 0) return null;
  return h("div.pager",
    `${format.count(Math.min(total, offset + 1))}–${format.count(Math.min(total, offset + pageSize))} of ${format.count(total)}`,
    h("button", { disabled: offset === 0, onclick: () => turn(Math.max(0, offset - pageSize) || "") }, "Previous"),
    h("button", { disabled: offset + pageSize >= total, onclick: () => turn(offset + pageSize) }, "Next"));
}
