// A chart's cursor: it reads values under the pointer or the arrow keys, and a drag picks steps to zoom in on.

import { h, show } from "./dom.js";
import { metric, swatch } from "./parts.js";

const percent = (share) => `${100 * share}%`;

export function addCursor(plot, place, zoom) {
  const overlay = h("div.overlay", { "aria-live": "polite" });
  plot.append(overlay);
  let picture, curves, jobs, steps;
  // Both are steps, or null.
  let at = null;
  let draggedFrom = null;

  const shareOf = (step) => picture.left + ((step - picture.first) / (picture.last - picture.first)) * (picture.right - picture.left);
  const nearest = (items, step, stepOf) => items.reduce((a, b) => (Math.abs(stepOf(b) - step) <= Math.abs(stepOf(a) - step) ? b : a));

  function stepUnder(event) {
    const box = plot.getBoundingClientRect();
    const share = ((event.clientX - box.left) / box.width - picture.left) / (picture.right - picture.left);
    return nearest(steps, picture.first + share * (picture.last - picture.first), (step) => step);
  }

  // reading names its own step where the curve has no point at the cursor's.
  function reading({ points }, index) {
    if (!points.some(({ step }) => step <= at) || !points.some(({ step }) => step >= at)) return null;
    const point = nearest(points, at, ({ step }) => step);
    return h("div.reading", curves.length > 1 && [swatch(index), h("span.label", jobs[index].name)],
      point.step !== at && h("span.muted", place(point.step)), h("b", metric(point.value)));
  }

  function moveTo(step) {
    at = picture ? step : null;
    if (at === null) return show(overlay);
    const [here, from] = [shareOf(at), shareOf(draggedFrom ?? at)];
    show(overlay,
      h("div.rule", { style: { left: percent(Math.min(here, from)), width: percent(Math.abs(here - from)) } }),
      h("div.tip", { style: here > 0.5 ? { right: percent(1 - here) } : { left: percent(here) } }, h("div.muted", place(at)), curves.map(reading)));
  }

  function zoomTo(a, b) {
    draggedFrom = null;
    if (a !== b) zoom(Math.min(a, b), Math.max(a, b));
  }

  plot.onpointermove = (event) => picture && moveTo(stepUnder(event));
  plot.onpointerdown = (event) => {
    if (!picture || event.button !== 0) return;
    draggedFrom = stepUnder(event);
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointerup = (event) => draggedFrom !== null && zoomTo(draggedFrom, stepUnder(event));
  plot.onpointerleave = plot.onblur = () => moveTo((draggedFrom = null));
  plot.onkeydown = ({ key, shiftKey }) => {
    if (!picture) return true;
    const index = at === null ? steps.length : steps.indexOf(nearest(steps, at, (step) => step));
    const stepAt = (i) => steps[Math.min(steps.length - 1, Math.max(0, i))];
    const [stride, quarter] = [shiftKey ? Math.ceil(steps.length / 20) : 1, Math.ceil(steps.length / 4)];
    if (key === "ArrowLeft") moveTo(stepAt(index - stride));
    else if (key === "ArrowRight") moveTo(stepAt(index + stride));
    else if (key === "+") zoomTo(stepAt(index - quarter), stepAt(index + quarter));
    else if (key === "-") zoom(null, null);
    else return true;
    return false;
  };

  return {
    update(...latest) {
      [picture, curves, jobs] = latest;
      steps = [...new Set(curves.flatMap(({ points }) => points.map(({ step }) => step)))].sort((a, b) => a - b);
      moveTo(at);
    },
  };
}
