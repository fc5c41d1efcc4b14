// What decided a job's result, and what happened to it.

import { withQuery } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { facts, jobLink, section, status, table } from "../parts.js";

const mono = (text) => text && h("span.mono", text);
const hash = (text) => text && h("span.mono", { title: text }, text.slice(0, 16));
const each = (items, draw) => items?.length > 0 && items.map((item) => h("div", draw(item)));
const card = (title, pairs) => section(title, h("div.card", facts("pairs", pairs)));

export function provenanceTab() {
  const element = h("div");
  return {
    element,
    update({ job, events }) {
      show(element,
        h("div.columns", launch(job), machine(job), code(job.code), environment(job.environment), source("Dataset", job.dataset), source("Model", job.model)),
        section("Events", table(eventColumns, events)));
    },
  };
}

const eventColumns = [
  { title: "Time", kind: "muted", cell: (event) => format.clock(event.time) },
  { title: "Status", cell: (event) => event.status && status(event.status) },
  { title: "Reason", cell: (event) => event.reason },
  { title: "Message", kind: "wide wrap", cell: (event) => event.message },
];

const launch = (job) => card("Launch", [
  ["Command", mono(format.command(job.command))],
  ["Variables", each(Object.entries(job.env ?? {}), (pair) => mono(pair.join("=")))],
  ["Labels", each(Object.entries(job.labels ?? {}), (pair) => h("a", { href: withQuery("#/jobs", { label: pair.join("=") }) }, pair.join("=")))],
  ["Runtime", format.listed(job.runtime.name, job.runtime.kind, job.runtime.runtimeClass)],
  ["Inputs", each(job.inputs, (input) => [jobLink(input.job), input.path && `/${input.path}`, ` as ${input.as}`])],
  ["After", each(job.after, jobLink)],
  ["Deadline", format.clock(job.deadlineAt)],
]);

const machine = ({ host, gpus, peak, workDir, outputDir }) => card("Machine", [
  ["Host", format.listed(host.name, host.platform)],
  ["GPUs", each(gpus, (gpu) => format.listed(`GPU ${gpu.index}`, gpu.name, gpu.driver && `driver ${gpu.driver}`))],
  ["Peak use", peak && format.listed(`${peak.cpus.toFixed(1)} CPUs`, format.bytes(peak.memory), peak.gpuMemory && `${format.bytes(peak.gpuMemory)} on GPUs`)],
  ["Work folder", mono(workDir)],
  ["Output folder", mono(outputDir)],
]);

const code = (pinned) => pinned && card("Code", [
  ["Project", [mono(pinned.root), pinned.inPlace && " (run in place)"]],
  ["Commit", pinned.commit && [mono(pinned.commit), pinned.dirty && " with uncommitted changes"]],
  ["Size", format.listed(format.plural(pinned.files, "file"), format.bytes(pinned.bytes))],
  ["Snapshot", hash(pinned.tree?.sha256)],
  ["Not recorded", pinned.unrecorded],
]);

const environment = (pinned) => pinned && card("Environment", [
  ["Python", format.listed(pinned.pythonVersion, pinned.platform)],
  ["Packages", format.listed(format.count(pinned.packages), pinned.source && `from ${pinned.source}`)],
  ["Added", mono(pinned.with?.join(" "))],
  ["PyTorch build", pinned.torch],
  ["Base", mono(pinned.baseEnv)],
  ["Lock", hash(pinned.lock?.sha256)],
]);

const source = (title, pinned) => pinned && card(title, [
  ["Source", mono(pinned.uri)],
  ["Revision", mono(pinned.revision)],
  ["Size", format.listed(format.plural(pinned.files, "file"), format.bytes(pinned.bytes), pinned.path && "used in place")],
  ["Content", hash(pinned.tree?.sha256 ?? pinned.fingerprint)],
]);
