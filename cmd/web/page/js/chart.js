// One metric of some jobs. The server draws it; the cursor, the zoom and all names are added here.

import { get, pathOf, wasCutOff } from "./api.js";
import { addCursor } from "./cursor.js";
import { h, show } from "./dom.js";
import * as format from "./format.js";
import { oneAtATime, sleep } from "./pace.js";
import { empty, failure, isActive, metric as shownValue } from "./parts.js";

const resourceTitles = new Map([
  ["system/cpus", "CPUs busy"],
  ["system/memory_bytes", "Memory"],
  ["system/gpu_percent", "GPU busy"],
  ["system/gpu_memory_bytes", "GPU memory"],
]);
export const isResource = (name) => resourceTitles.has(name);

// A loss comes first, and resources last.
const placeOf = (name) => (isResource(name) ? 2 + [...resourceTitles.keys()].indexOf(name) : Number(!/loss/i.test(name)));

const trusted = globalThis.trustedTypes?.createPolicy("chart", { createHTML: (svg) => svg });
const parse = (svg) => new DOMParser().parseFromString(trusted?.createHTML(svg) ?? svg, "image/svg+xml").documentElement;

// chartGrid keeps a chart for each metric. Call update whenever the jobs may have changed.
export function chartGrid(signal) {
  const element = h("div.charts");
  const charts = new Map();
  function update(jobs, names) {
    for (const name of names) if (!charts.has(name)) charts.set(name, chart(name, signal));
    show(element, names.toSorted((a, b) => placeOf(a) - placeOf(b)).map((name) => charts.get(name).element));
    for (const name of names) charts.get(name).update(jobs);
  }
  return { element, update };
}

function chart(name, signal) {
  const title = resourceTitles.get(name) ?? name;
  const view = { scale: "", first: null, last: null };
  const [head, drawn, foot] = [h("figcaption"), h("div.drawn"), h("div.chart-foot")];
  const plot = h("div.plot", { tabindex: 0, role: "img", "aria-label": `Chart of ${title}` }, drawn);
  const element = h("figure.card.chart", { "data-key": name }, head, plot, foot);
  const place = (step) => (isResource(name) ? `after ${format.duration(step * 1000)}` : `step ${format.count(step)}`);
  const cursor = addCursor(plot, place, (first, last) => change({ first, last }));
  let jobs = [];
  let onScreen, lastAsked, hurry;

  function change(values) {
    Object.assign(view, values);
    hurry?.();
    redraw();
  }

  const redraw = oneAtATime(async () => {
    const values = { ...view, metric: name, job: jobs.map(pathOf), width: Math.max(100, drawn.clientWidth) };
    const asked = JSON.stringify([values, jobs.map((job) => [job.status, job.createdAt, job.finishedAt])]);
    if (!onScreen || (asked === lastAsked && !jobs.some(isActive))) return;
    const began = performance.now();
    const hurried = new Promise((done) => (hurry = done));
    try {
      const charted = jobs;
      draw(await get("chart", values, signal), charted);
      lastAsked = asked;
    } catch (error) {
      if (!wasCutOff(error)) show(foot, failure(error));
    }
    // A live chart takes at most a tenth of the server's time, unless someone is waiting for it.
    await Promise.race([sleep(Math.max(500, 10 * (performance.now() - began))), hurried]);
  });

  function draw({ picture, curves, unit }, charted) {
    const zoomed = view.first !== null;
    const latest = curves.length === 1 && !zoomed && curves[0].points.at(-1);
    show(head,
      h("h3", { title }, title, unit && h("span.muted", ` (${unit})`)),
      latest && h("span.latest", shownValue(latest.value)),
      zoomed && h("button.quiet", { "data-key": "zoom", onclick: () => change({ first: null, last: null }) }, "Reset zoom"),
      !isResource(name) && h("button.quiet", {
        "data-key": "scale", "aria-pressed": String(view.scale === "log"),
        onclick: () => change({ scale: view.scale ? "" : "log" }),
      }, "Log scale"));
    drawn.replaceChildren(picture ? parse(picture.svg) : empty(zoomed ? "No values at these steps" : "No values yet"));
    show(foot, curves.map((curve, i) => undrawn(curve, curves.length > 1 && charted[i].name)));
    cursor.update(picture, curves, charted);
  }

  function undrawn({ points, notFinite }, jobName) {
    const first = points.find(({ value }) => typeof value === "string");
    const remark = (text) => h("div.not-finite", jobName && `${jobName}: `, text);
    return [
      first && remark(`${format.number(first.value)} at ${place(first.step)}${notFinite > 1 ? `, and ${format.count(notFinite - 1)} more not finite` : ""}`),
      view.scale && points.some(({ value }) => value <= 0) && remark("values of 0 or less are off this scale"),
    ];
  }

  const observers = [
    new IntersectionObserver((entries) => {
      onScreen = entries.at(-1).isIntersecting;
      redraw();
    }, { rootMargin: "400px" }),
    new ResizeObserver(() => change({})),
  ];
  for (const observer of observers) observer.observe(plot);
  signal.addEventListener("abort", () => observers.forEach((observer) => observer.disconnect()));
  show(head, h("h3", title));
  return {
    element,
    update(latest) {
      jobs = latest;
      redraw();
    },
  };
}
