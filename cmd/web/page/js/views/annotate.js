// The dialog that changes a job's labels and note.

import { pathOf, post } from "../api.js";
import { action } from "../dialog.js";
import { h } from "../dom.js";
import * as format from "../format.js";

// labelChanges leaves out what the reader left alone, so a change that someone else has made meanwhile stays.
function labelChanges(job, text) {
  const pairs = text.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => {
    const [key, ...value] = line.split("=");
    if (value.length === 0) throw new Error(`The label “${line}” has no value; write KEY=VALUE.`);
    return [key.trim(), value.join("=").trim()];
  });
  return {
    labels: Object.fromEntries(pairs.filter(([key, value]) => job.labels?.[key] !== value)),
    unlabels: Object.keys(job.labels ?? {}).filter((key) => !pairs.some(([kept]) => kept === key)),
  };
}

export const annotate = (job) => action({
  label: "Labels and note", verb: "Save", busy: "Saving…", question: `Labels and note of ${job.name}`,
  detail: () => [
    h("label.field", "Labels, one KEY=VALUE to a line", h("textarea.mono", { name: "labels", rows: 4, autofocus: true }, format.pairs(job.labels).join("\n"))),
    h("label.field", "Note", h("textarea", { name: "note", rows: 4 }, job.note)),
  ],
  work: ({ labels, note }) => post(`jobs/${pathOf(job)}/annotate`, { created: job.createdAt }, {
    ...labelChanges(job, labels), note: note === (job.note ?? "") ? null : note,
  }),
});
