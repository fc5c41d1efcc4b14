// What a job wrote. A file is shown only as a picture or as plain text.

import { download, get, pathOf, request, ticketed, withQuery } from "../api.js";
import { openDialog } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, failure, isActive, table, time } from "../parts.js";

const previewBytes = 256 * 1024;
const places = { output: "Output folder", workdir: "Working directory", attempt: "Earlier attempt" };

export function outputsTab(route) {
  const path = `jobs/${pathOf(route.id)}`;
  const [summary, body] = [h("span.muted"), h("div")];
  const search = () => route.query.get("search") ?? "";
  const field = h("input.search", { type: "search", placeholder: "Find a file", "aria-label": "Find a file", value: search(), oninput: () => route.set({ search: field.value }) });
  const columns = [
    { title: "File", kind: "wide", cell: (file) => h("button.link", { onclick: () => preview(`${path}/output`, file) }, file.path) },
    { title: "In", kind: "muted", cell: (file) => places[file.kind] },
    { title: "Size", kind: "number", cell: (file) => format.bytes(file.size) },
    { title: "Written", kind: "number muted", cell: (file) => time(file.modified) },
  ];
  let listed;
  return {
    element: h("div", h("div.toolbar", field, summary), body),
    async update({ job }) {
      // Listing walks the job's folders, so it is done only when they may have changed.
      const state = JSON.stringify([search(), job.status, job.attempt, isActive(job) && Math.floor(Date.now() / 3000)]);
      if (state === listed) return;
      const { files, total, bytes } = await get(`${path}/outputs`, { search: search() }, route.signal);
      listed = state;
      show(summary, total > 0 && format.listed(format.plural(total, "file"), format.bytes(bytes), total > files.length && `the first ${files.length} are shown`));
      const none = search() ? empty("No files match")
        : empty("No outputs", "Files that the job writes in its working directory or in ", h("code", "$HANDCAR_OUTPUT"), " appear here.");
      show(body, total ? table(columns, files, (file) => ({ "data-key": file.path })) : none);
    },
  };
}

function preview(address, file) {
  const content = h("div.preview");
  const fail = (error) => show(content, failure(error));
  openDialog(file.path, content, h("button.primary", { onclick: () => download(address, { path: file.path }).catch(fail) }, "Download"));
  contentOf(address, file).then((shown) => show(content, shown), fail);
}

async function contentOf(address, { path, size }) {
  if (size === 0) return empty("This file is empty");
  const response = await request(withQuery(`/api/${address}`, { path }), { headers: { Range: `bytes=0-${previewBytes - 1}` } });
  const text = await response.text();
  if (response.headers.get("Content-Type").startsWith("image/")) return h("img", { alt: path, src: await ticketed(address, { path }) });
  if (text.includes("\0")) return empty(`${format.bytes(size)} of binary data`);
  return [h("pre", { tabindex: 0 }, text), size > previewBytes && h("p.muted", `The first ${format.bytes(previewBytes)} of ${format.bytes(size)}.`)];
}
