// A chart's cursor. It goes to the drawn point nearest the pointer, or moves with the arrow keys, and asks the
// server what every run holds there. A drag picks a stretch to zoom in on.

import { h, show } from "../dom.js";
import { oneAtATime } from "../pace.js";
import { painted } from "../parts.js";
import { axisLength, percent, positionOn } from "./plot.js";
import { tip, toMark } from "./tip.js";

// reach is how many pixels to either side of the pointer a point may lie, and still be chosen for its height.
const reach = 10;

// pointsOf lists all that can be pointed at. Values that are not finite are marked along the top.
const pointsOf = (lines) => lines.flatMap((line) => [
  ...line.strokes.flatMap(({ x, y, smoothed = [] }) => [y, smoothed].flatMap((heights) => heights.map((height, i) => ({ x: x[i], y: height, line })))),
  ...line.gaps.flatMap(({ from, to }) => [from, to].map((x) => ({ x, y: axisLength, line }))),
]);

const least = (items, costOf) => items.reduce((best, item) => (costOf(item) < costOf(best) ? item : best));

// placeTip puts a short tip beside the rule. A long one would hide the curves, so it goes under the chart, or over it.
function placeTip(element, area, share, isLong) {
  const [{ width, height }, { clientWidth, clientHeight }] = [element.getBoundingClientRect(), document.documentElement];
  const [rule, gap] = [area.left + share * area.width, 12];
  const left = isLong ? rule - width / 2 : share > 0.5 ? rule - width - gap : rule + gap;
  const [under, over] = [area.bottom + 2 * gap, area.top - gap - height];
  const top = !isLong ? area.top : under + height > clientHeight && over >= 0 ? over : under;
  const within = (start, size, limit) => Math.max(0, Math.min(start, limit - size));
  element.style.translate = `${within(left, width, clientWidth) - area.left}px ${within(top, height, clientHeight) - area.top}px`;
}

// addCursor takes read(x), which gives the readings there, and zoom(window), which takes [first, last] or nothing.
export function addCursor(plot, read, zoom) {
  const overlay = h("div.overlay", { "data-key": "overlay", "aria-live": "polite" });
  let chart, points;
  // at is the point that the cursor is on, and draggedFrom an x. Either may be null.
  let at = null;
  let draggedFrom = null;
  const allPoints = () => (points ??= pointsOf(chart.layout.lines));
  const across = (x) => positionOn(chart.layout.x, x);

  function pointUnder({ clientX, clientY }) {
    const box = overlay.getBoundingClientRect();
    return least(allPoints(), ({ x, y }) => {
      const sideways = Math.abs(box.left + (across(x) / axisLength) * box.width - clientX);
      const upward = Math.abs(box.bottom - (Math.min(Math.max(y, 0), axisLength) / axisLength) * box.height - clientY);
      return Math.max(0, sideways - reach) * 1000 + Math.hypot(sideways, upward);
    });
  }

  function mark({ run, value }) {
    const height = positionOn(chart.layout.y, chart.logarithmic ? Math.log10(value) : value);
    return height >= 0 && height <= axisLength && h("div.anchor", { style: { bottom: percent(height) } }, h("div.mark", painted(chart.runs[run].colour)));
  }

  // The rule, the marks and the values appear together, so they never tell of different steps.
  const draw = oneAtATime(async () => {
    const [point, drawn] = [at, chart];
    const readings = point && (await read(point.x));
    if (!at || !readings || drawn !== chart) return !at && show(overlay);
    const [here, from] = [across(point.x), across(draggedFrom ?? point.x)];
    show(overlay,
      h("div.rule", { style: { left: percent(Math.min(here, from)), width: percent(Math.abs(here - from)) } }),
      h("div.marks", { style: { left: percent(here) } }, toMark(readings, point).map(mark)),
      h("div.tip", tip(chart, point, readings)));
    placeTip(overlay.lastChild, overlay.getBoundingClientRect(), here / axisLength, chart.runs.length > 1);
  });

  function moveTo(point) {
    at = point;
    if (!point) show(overlay);
    draw();
  }

  function zoomTo(a, b) {
    draggedFrom = null;
    if (a !== b) zoom([Math.min(a, b), Math.max(a, b)]);
  }

  plot.onpointermove = (event) => chart && moveTo(pointUnder(event));
  plot.onpointerdown = (event) => {
    if (!chart || event.button !== 0) return;
    draggedFrom = pointUnder(event).x;
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointerup = (event) => chart && draggedFrom !== null && zoomTo(draggedFrom, pointUnder(event).x);
  plot.onpointerleave = plot.onblur = () => moveTo((draggedFrom = null));
  plot.ondblclick = () => zoom();
  plot.onkeydown = ({ key, shiftKey }) => {
    if (!chart) return true;
    const places = [...new Set(allPoints().map(({ x }) => x))].sort((a, b) => a - b);
    const index = at ? places.indexOf(least(places, (x) => Math.abs(x - at.x))) : places.length;
    const placeAt = (i) => places[Math.min(places.length - 1, Math.max(0, i))];
    const [stride, quarter] = [shiftKey ? Math.ceil(places.length / 20) : 1, Math.ceil(places.length / 4)];
    if (key === "ArrowLeft") moveTo({ x: placeAt(index - stride) });
    else if (key === "ArrowRight") moveTo({ x: placeAt(index + stride) });
    else if (key === "+") zoomTo(placeAt(index - quarter), placeAt(index + quarter));
    else if (key === "-") zoom();
    else return true;
    return false;
  };

  return {
    element: overlay,
    // update takes {layout, runs, logarithmic, overTime, inBytes}, or null where nothing can be pointed at.
    update(latest) {
      [chart, points] = [latest, null];
      moveTo(chart && at && at.x >= chart.layout.x.min && at.x <= chart.layout.x.max ? at : null);
    },
  };
}
