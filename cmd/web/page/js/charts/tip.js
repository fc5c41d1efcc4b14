// What a chart's cursor says: each run's exact value at one step, highest first.

import { h } from "../dom.js";
import * as format from "../format.js";
import { swatch } from "../parts.js";

const mostListed = 12;

const isOf = (line) => ({ run, attempt }) => run === line?.run && attempt === line.attempt;

// toMark is every reading, or of more than can be listed only the one that is pointed at.
export const toMark = (readings, { line }) => (readings.length > mostListed ? readings.filter(isOf(line)) : readings);

export const placeName = (x, overTime) => (overTime ? `${x < 60 ? `${x.toFixed(1)}s` : format.duration(x * 1000)} in` : `step ${format.count(x)}`);

export function tip({ runs, overTime, ofResource, inBytes }, { x, line }, readings) {
  const isPointedAt = isOf(line);
  const rank = ({ value }) => (typeof value === "number" ? value : Number.MAX_VALUE);
  const sorted = readings.toSorted((a, b) => rank(b) - rank(a));
  // Of many runs, those around the one that is pointed at are listed.
  const start = Math.max(0, Math.min(sorted.findIndex(isPointedAt) - mostListed / 2, sorted.length - mostListed));
  const silent = runs.length - new Set(readings.map(({ run }) => run)).size;

  function row(reading) {
    const { run, attempt, step, value, smoothed, count, low, high } = reading;
    const isMean = runs[run].jobs.length > 1;
    const range = count > 1 && `${format.number(low)} to ${format.number(high)}`;
    return h("div.reading", { class: isPointedAt(reading) && readings.length > 1 && "pointed" },
      h("span.label", runs.length > 1 && [swatch(runs[run].colour), runs[run].label], attempt > 0 && h("span.muted", ` attempt ${attempt}`)),
      h(typeof value === "string" ? "b.not-finite" : "b", inBytes ? format.bytes(value) : isMean ? format.number(value, 6) : format.exact(value)),
      h("span.muted", format.listed(
        overTime && !ofResource && `step ${format.count(step)}`,
        typeof smoothed === "number" && `smoothed ${format.number(smoothed)}`,
        isMean ? `mean of ${count}` : count > 1 && `last of ${count}`, range)));
  }

  return [
    h("div.place", placeName(x, overTime)),
    sorted.slice(start, start + mostListed).map(row),
    h("div.rest", format.listed(sorted.length > mostListed && `${sorted.length - mostListed} more`, silent > 0 && `${format.plural(silent, "run")} with no value here`)),
  ];
}
