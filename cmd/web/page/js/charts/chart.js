// One metric of some runs. A run is {label, colour, jobs}; one of several jobs is shown as their mean.

import { get, pathOf, wasCutOff } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { oneAtATime, sleep } from "../pace.js";
import { empty, failure, isActive, metric, toggle } from "../parts.js";
import { addCursor } from "./cursor.js";
import { curves, frame } from "./plot.js";
import { placeName } from "./tip.js";

export const resourceTitles = new Map([
  ["system/cpus", "CPUs busy"],
  ["system/memory_bytes", "Memory"],
  ["system/gpu_percent", "GPU busy (%)"],
  ["system/gpu_memory_bytes", "GPU memory"],
]);
export const isResource = (name) => resourceTitles.has(name);

export const zoomKey = (name) => `zoom.${name}`;
const mostRemarks = 3;

export function chart(name, route) {
  const [title, ofResource] = [resourceTitles.get(name) ?? name, isResource(name)];
  const [head, foot] = [h("figcaption", h("h3", title)), h("div.chart-foot")];
  const plot = h("div.plot", { tabindex: 0, role: "img", "aria-label": `Chart of ${title}` });
  const element = h("figure.card.chart", { "data-key": name }, head, plot, foot);
  const zoom = (range) => route.set({ [zoomKey(name)]: range?.join("_") });
  const cursor = addCursor(plot, (at) => get("readings", { ...drawn.values, drawn: drawn.time, at }, route.signal).catch(() => null), zoom);
  let runs = [];
  let onScreen, drawn, hurry;

  // wanted is what the reader has asked for.
  function wanted() {
    const [first, last] = route.get(zoomKey(name)).split("_");
    return {
      metric: name, job: runs.map(({ jobs }) => jobs.map(pathOf).join(",")), first, last,
      width: 100 * Math.ceil(Math.max(1, plot.clientWidth) / 100),
      ...(!ofResource && { scale: route.all("log").includes(name) ? "log" : "", x: route.get("x"), smooth: route.get("smooth"), outliers: route.get("outliers") }),
    };
  }

  const redraw = oneAtATime(async () => {
    const [values, charted, jobs] = [wanted(), runs, runs.flatMap((run) => run.jobs)];
    const state = JSON.stringify([values, runs.map(({ colour }) => colour), jobs.map((job) => [job.status, job.createdAt, job.finishedAt, job.metrics?.[name]])]);
    if (!onScreen || (state === drawn?.state && !jobs.some(isActive))) return;
    const began = performance.now();
    const hurried = new Promise((done) => (hurry = (latest) => JSON.stringify(latest) !== JSON.stringify(values) && done()));
    try {
      const layout = jobs.length > 0 ? await get("chart", values, route.signal) : null;
      drawn = { state, values, time: began };
      draw(layout, charted, values);
    } catch (error) {
      if (!wasCutOff(error)) show(foot, failure(error));
    }
    // A live chart takes at most a tenth of the server's time, unless someone is waiting for it.
    await Promise.race([sleep(Math.max(500, 10 * (performance.now() - began))), hurried]);
  });

  function draw(layout, charted, { first, scale, x }) {
    const overTime = ofResource || x === "time";
    const inBytes = Boolean(layout?.unit);
    const latest = charted.length === 1 && !first && layout?.lines.at(-1);
    show(head,
      h("h3", title, inBytes && h("span.muted", ` (${layout.unit})`)),
      latest && h("span.latest", inBytes ? format.bytes(latest.last) : metric(latest.last)),
      first && h("button.quiet", { "data-key": "zoom", onclick: () => zoom() }, "Reset zoom"),
      !ofResource && [
        toggle("Log scale", scale === "log", (pressed) => route.include("log", [name], pressed)),
        toggle("Enlarge", element.classList.contains("large"), (pressed) => route.include("large", [name], pressed)),
      ]);
    const whyEmpty = first ? "No values in this stretch" : charted.length ? "No values yet" : "Every run is hidden";
    show(plot, layout ? frame(layout, curves(layout, charted), cursor.element) : empty(whyEmpty));
    show(foot, layout && remarks(layout, charted, overTime));
    const pointable = layout?.lines.some(({ strokes, gaps }) => strokes.length + gaps.length > 0);
    cursor.update(pointable ? { layout, runs: charted, logarithmic: scale === "log", overTime, ofResource, inBytes } : null);
  }

  function remarks({ lines, clipped, notPositive }, charted, overTime) {
    const broken = lines.filter(({ notFinite }) => notFinite > 0);
    const notFinite = ({ run, gaps: [first], notFinite: count }) => h("div.not-finite", charted.length > 1 && `${charted[run].label}: `,
      `${format.exact(first.value)} at ${placeName(first.from, overTime)}${count > 1 ? `, and ${format.count(count - 1)} more not finite` : ""}`);
    return [
      broken.slice(0, mostRemarks).map(notFinite),
      broken.length > mostRemarks && h("div.not-finite", `and ${broken.length - mostRemarks} more with values that are not finite`),
      notPositive && h("div.muted", "Values of 0 or less are off this scale."),
      clipped && h("div.muted", "Outliers lie beyond the axis. ", h("button.link", { onclick: () => route.set({ outliers: "shown" }) }, "Show them")),
      lines.some(({ earlier }) => earlier) && h("div.muted", "A paler line is an earlier attempt."),
    ];
  }

  function update(latest = runs) {
    runs = latest;
    const large = route.all("large").includes(name);
    if (large !== element.classList.contains("large") && drawn) drawn.state = null;
    element.classList.toggle("large", large);
    hurry?.(wanted());
    redraw();
  }

  const observers = [
    new IntersectionObserver((entries) => {
      onScreen = entries.at(-1).isIntersecting;
      redraw();
    }, { rootMargin: "200px" }),
    new ResizeObserver(() => update()),
  ];
  for (const observer of observers) observer.observe(plot);
  route.signal.addEventListener("abort", () => observers.forEach((observer) => observer.disconnect()));
  return { element, update };
}
