// What decided a job's result, and what happened to it.

import { get, pathOf } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { changedFiles, facts, failure, jobLink, section, status, table } from "../parts.js";

const mono = (text) => text && h("span.mono", text);
const hash = (text) => text && h("span.mono", { title: text }, text.slice(0, 16));
const each = (items, draw) => items?.length > 0 && items.map((item) => h("div", draw(item)));
const card = (title, pairs) => section(title, h("div.card", facts("pairs", pairs)));

export function provenanceTab(route, identity) {
  const [cards, contents, history] = [h("div.columns"), h("div"), h("div")];
  let asked;
  return {
    element: h("div", cards, contents, history),
    async update({ job, events }) {
      show(cards, launch(job), machine(job), code(job.code), environment(job.environment), source("Dataset", job.dataset), source("Model", job.model));
      show(history, section("Events", table(eventColumns, events)));
      const pinned = JSON.stringify([job.code, job.environment]);
      if (pinned === asked) return;
      show(contents, await get(`jobs/${pathOf(job)}/contents`, identity, route.signal).then((answer) => {
        asked = pinned;
        return [uncommitted(answer), packages(answer)];
      }, failure));
    },
  };
}

const uncommitted = ({ uncommitted: files, whyNoPatch }) => (files.length > 0 || whyNoPatch) &&
  section("Uncommitted changes", whyNoPatch ? h("p.muted", `${format.sentence(whyNoPatch)}.`) : changedFiles("What differs from the commit", files, true));

const packages = ({ packages: versions }) => Object.keys(versions).length > 0 &&
  section("Packages", h("div.card.packages", Object.entries(versions).map(([name, version]) => h("div.mono", name, h("span.muted", ` ${version}`)))));

const eventColumns = [
  { title: "Time", kind: "muted", cell: (event) => format.clock(event.time) },
  { title: "Status", cell: (event) => event.status && status(event.status) },
  { title: "Reason", cell: (event) => event.reason },
  { title: "Message", kind: "wide", cell: (event) => event.message },
];

const launch = (job) => card("Launch", [
  ["Command", h("span.mono.typed", format.command(job.command))],
  ["Variables", each(format.pairs(job.env), mono)],
  ["Hyperparameters", each(format.pairs(job.hyperparameters), mono)],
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
  ["Commit", pinned.commit && [mono(pinned.commit), pinned.branch && ` on ${pinned.branch}`, pinned.dirty && " with uncommitted changes"]],
  ["Size", format.listed(format.plural(pinned.files, "file"), format.bytes(pinned.bytes))],
  ["Not recorded", pinned.unrecorded],
]);

const environment = (pinned) => pinned && card("Environment", [
  ["Python", format.listed(pinned.pythonVersion, pinned.platform)],
  ["Packages", format.listed(format.count(pinned.packages), pinned.source && `from ${pinned.source}`)],
  ["Added", mono(pinned.with?.join(" "))],
  ["PyTorch build", pinned.torch],
  ["Base", mono(pinned.baseEnv)],
]);

const source = (title, pinned) => pinned && card(title, [
  ["Source", mono(pinned.uri)],
  ["Revision", mono(pinned.revision)],
  ["Size", format.listed(format.plural(pinned.files, "file"), format.bytes(pinned.bytes), pinned.path && "used in place")],
  ["Content", hash(pinned.tree?.sha256 ?? pinned.fingerprint)],
]);
