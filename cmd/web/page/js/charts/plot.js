// Draws what the server has laid out. A position on either axis runs from 0 to axisLength, and the picture is
// stretched to fit, so a chart follows the window's size without being drawn again.

import { h } from "../dom.js";
import { painted } from "../parts.js";

export const axisLength = 10_000;
export const percent = (position) => `${(100 * position) / axisLength}%`;

// positionOn takes a value in the axis's own units.
export const positionOn = ({ min, max }, value) => (axisLength * (value - min)) / (max - min);

// frame is two axes with a grid. The layers lie over the area between them.
export function frame({ x, y }, ...layers) {
  const longest = Math.max(1, ...y.ticks.map(({ label }) => label.length));
  return h("div.frame", { "data-key": "frame", style: { "--gutter": `${longest}ch` } },
    y.ticks.map(({ at, label }) => h("div.tick.upward", { style: { bottom: percent(at) } }, h("span", label))),
    x.ticks?.map(({ at, label }) => h("div.tick.across", { title: label, style: { left: percent(at), "max-width": `${110 / x.ticks.length}%` } }, label)),
    layers);
}

// Dots mark the points of a short curve. A thick line is slow to draw, and a blur, where points are dense.
const [fewEnoughForDots, dense] = [20, 300];

export function curves({ x: axis, lines }, runs) {
  const across = (x) => Math.round(positionOn(axis, x));
  const through = (xs, ys) => xs.map((x, i) => `${across(x)},${axisLength - ys[i]}`);

  function line({ run, earlier, strokes }) {
    const count = strokes.reduce((sum, { x }) => sum + x.length, 0);
    const path = (kind, pieces) => pieces.length > 0 && h(`path.${kind}`, { d: pieces.join("") });
    const joined = (column) => strokes.filter((stroke) => stroke[column]).map((stroke) => `M${through(stroke.x, stroke[column]).join(" ")}`);
    const smoothed = joined("smoothed");
    const dotted = strokes.filter(({ x }) => x.length === 1 || (count <= fewEnoughForDots && !smoothed.length)).flatMap(({ x, y }) => through(x, y));
    return h("g.line", { ...painted(runs[run].colour), class: earlier && "earlier" },
      path("band", strokes.filter(({ low }) => low).map(({ x, low, high }) => `M${[...through(x, high), ...through(x, low).reverse()].join(" ")}Z`)),
      path(`${smoothed.length ? "raw" : "curve"}${count > dense ? ".dense" : ""}`, joined("y")),
      path("curve", smoothed),
      path("dots", dotted.map((point) => `M${point}h0`)));
  }

  const notFinite = ({ run, gaps }) => gaps.length > 0 &&
    h("g.line", painted(runs[run].colour), h("path.gap", { d: gaps.map(({ from, to }) => `M${across(from)},0H${across(to)}`).join("") }));

  // The first run matters most, so it is drawn last, on top.
  const layer = (name, draw) => h(`div.${name}`, { "data-key": name },
    h("svg", { viewBox: `0 0 ${axisLength} ${axisLength}`, preserveAspectRatio: "none" }, lines.toSorted((a, b) => b.run - a.run).map(draw)));
  return [layer("curves", line), layer("gaps", notFinite)];
}
