// What the machine offers, who has it, and who waits.

import { get, pathOf } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { oneAtATime, sleep } from "../pace.js";
import { empty, failure, jobLink, jobStatus, keyedByName, meter, progress, section, table, time } from "../parts.js";

const gpusOf = (job) => [...new Set(job.gpus?.map(({ index }) => index))];

const activeColumns = [
  { title: "Job", kind: "wide", cell: jobLink },
  { title: "Status", cell: (job) => [jobStatus(job), progress(job)] },
  { title: "Holds", cell: (job) => format.listed(format.demand(job.resources), job.gpus && `device ${gpusOf(job).join(", ")}`) },
  { title: "Elapsed", kind: "number", cell: format.took },
];

const aboutOrder = "By priority, then age. A job that fits may start before one above it.";

const waitingColumns = (reasonOf) => [
  { title: "Job", kind: "wide", cell: (job) => [jobLink(job), h("div.detail", reasonOf(job))] },
  { title: "Asks for", cell: (job) => format.demand(job.resources) },
  { title: "Priority", kind: "number", cell: (job) => job.priority },
  { title: "Created", kind: "number muted", cell: (job) => time(job.createdAt) },
];

function whyQueued(job, suspended) {
  const stuck = suspended.filter((other) => job.after?.some((id) => pathOf(id) === pathOf(other)));
  return [job.message, stuck.map((other) => h("span.warning", `; ${format.reference(other)} is suspended, and must be resumed first`))];
}

const howToResume = (job) => h("code", format.command(["handcar", "resume", ...(job.namespace === "default" ? [] : ["-n", job.namespace]), job.name]));

// waiting lists the first of the jobs that have a status.
const waiting = (title, { jobs, total }, status, reasonOf, remark) => section([counted(title, total), jobs.length > 1 && h("span.muted", remark)],
  jobs.length ? table(waitingColumns(reasonOf), jobs, keyedByName) : h("div.card", empty("Nothing is waiting")),
  total > jobs.length && h("div.pager", h("a", { href: `#/jobs?status=${status}` }, `See all ${format.count(total)}`)));

export function queueView(route) {
  const [capacity, gpus, lists] = [h("div.tiles"), h("div"), h("div")];
  let active = [];
  // nvidia-smi is slow, so the rest of the view does not wait for it.
  const refreshGPUs = oneAtATime(async () => {
    const tiles = (devices) => (devices.length ? h("div.tiles", devices.map((device) => gpuTile(device, active))) : noGPUs());
    show(gpus, await get("gpus", {}, route.signal).then(tiles, failure));
    await sleep(2000);
  });
  return {
    title: "Queue",
    element: h("div", h("div.page-head", h("h1", "Queue")), capacity, section("GPUs", gpus), lists),
    async refresh() {
      const { offered, reserved, queued, suspended, ...rest } = await get("queue", {}, route.signal);
      active = rest.active;
      refreshGPUs();
      show(capacity,
        tile("CPUs reserved", gauge("CPUs", reserved.milliCpu, offered.milliCpu, (milli) => format.count(milli / 1000))),
        tile("Memory reserved", gauge("Memory", reserved.memory, offered.memory, format.bytes)));
      show(lists,
        section(counted("Running", active.length), active.length ? table(activeColumns, active, keyedByName) : h("div.card", empty("Nothing is running"))),
        waiting("Waiting", queued, "Queued", (job) => whyQueued(job, suspended.jobs), aboutOrder),
        suspended.total > 0 && waiting("Suspended", suspended, "Suspended", howToResume));
    },
  };
}

const counted = (title, count) => h("h2", title, h("span.muted", ` ${format.count(count)}`));
const tile = (title, ...content) => h("div.card.tile", h("h3", title), content);
const gauge = (label, used, whole, word) => h("div.gauge", h("span", h("b", word(used)), ` of ${word(whole)}`), meter(used / whole, label));
const noGPUs = () => h("div.card", empty("No GPUs", "Jobs get the NVIDIA devices that ", h("code", "nvidia-smi"), " finds, or those named by ", h("code", "handcar config set gpus"), "."));

function gpuTile(device, active) {
  const holders = active.filter((job) => gpusOf(job).includes(device.index));
  return tile([`GPU ${device.index}`, h("span.muted", ` ${device.name ?? ""}`)],
    h("p.holder", holders.length ? holders.map(jobLink) : h("span.muted", device.processes ? "In use by other work" : "Free")),
    device.percent !== null && h("div.gauge", h("span", h("b", `${device.percent}%`), " busy"), meter(device.percent / 100, "Busy")),
    device.memory > 0 && gauge("GPU memory", device.memoryUsed, device.memory, format.bytes));
}
