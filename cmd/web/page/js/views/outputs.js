// What a job wrote. A file is shown only as a picture or as plain text.

import { download, get, pathOf, request, ticketed } from "../api.js";
import { openDialog } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { empty, failure, isActive, searchField, table, time } from "../parts.js";

const previewBytes = 256 * 1024;
const places = { output: "Output folder", workdir: "Working directory", job: "Job’s folder", attempt: "Earlier attempt" };

export function outputsTab(route, identity) {
  const path = `jobs/${pathOf(route.id)}`;
  const [summary, body] = [h("span.muted"), h("div")];
  const search = () => route.get("search");
  const field = searchField("search", "Find a file", search(), (text) => route.set({ search: text }));
  const open = (file) => preview(`${path}/output`, { ...identity, path: file.path }, file.size);
  const columns = [
    { title: "File", kind: "wide", cell: (file) => h("button.link", { onclick: () => open(file) }, file.path) },
    { title: "In", kind: "muted", cell: (file) => places[file.kind] },
    { title: "Size", kind: "number", cell: (file) => format.bytes(file.size) },
    { title: "Written", kind: "number muted", cell: (file) => time(file.modified) },
  ];
  let listed;
  return {
    element: h("div", h("div.toolbar", field, summary), body),
    async update({ job }) {
      // Listing walks the job's folders, so it is done only when they may have changed.
      const state = JSON.stringify([search(), job.status, isActive(job) && Math.floor(Date.now() / 3000)]);
      if (state === listed) return;
      const { files, total, bytes } = await get(`${path}/outputs`, { ...identity, search: search() }, route.signal);
      listed = state;
      show(summary, total > 0 && format.listed(format.plural(total, "file"), format.bytes(bytes), total > files.length && `the first ${files.length} are shown`));
      const none = search() ? empty("No files match")
        : empty("No outputs", "Files that the job writes in its working directory or in ", h("code", "$HANDCAR_OUTPUT"), " appear here.");
      show(body, total ? table(columns, files, (file) => ({ "data-key": file.path })) : none);
    },
  };
}

function preview(address, values, size) {
  const [content, trouble] = [h("div.preview"), h("div")];
  const fail = (error) => show(trouble, failure(error));
  openDialog(values.path, [content, trouble], h("button.primary", { onclick: () => download(address, values).catch(fail) }, "Download"));
  contentOf(address, values, size).then((shown) => show(content, shown), fail);
}

async function contentOf(address, values, size) {
  if (size === 0) return empty("This file is empty");
  const response = await request(address, values, { headers: { Range: `bytes=0-${previewBytes - 1}` } });
  const text = await response.text();
  const binary = empty(`${format.bytes(size)} of binary data`);
  if (response.headers.get("Content-Type").startsWith("image/")) {
    return h("img", { alt: values.path, src: await ticketed(address, values), onerror: ({ target }) => target.replaceWith(binary) });
  }
  if (text.includes("\0")) return binary;
  return [h("pre", { tabindex: 0 }, text), size > previewBytes && h("p.muted", `The first ${format.bytes(previewBytes)} of ${format.bytes(size)}.`)];
}
