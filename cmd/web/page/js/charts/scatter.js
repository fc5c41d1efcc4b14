// A sweep's parameter against its objective, with a dot for each trial that has a rank.

import { h } from "../dom.js";
import * as format from "../format.js";
import { jobAddress } from "../parts.js";
import { frame, percent } from "./plot.js";

// scatter takes a plot whose dots stand in the order of trials, best first.
export function scatter({ parameter, dots, clipped, ...axes }, trials, { namespace, objective }) {
  function dot([x, y], index) {
    const { name, value, parameters } = trials[index];
    const label = `${name}: ${objective.metric} ${format.exact(value)} at ${format.pairs(parameters).join(" ")}`;
    return h(index === 0 ? "a.dot.best" : "a.dot", {
      href: jobAddress({ namespace, name }), title: label, "aria-label": label, tabindex: -1, style: { left: percent(x), bottom: percent(y) },
    });
  }
  return h("figure.card.chart", { "data-key": `by ${parameter}` },
    h("figcaption", h("h3", h("span.muted", `${objective.metric} by `), parameter)),
    h("div.plot.scatter", frame(axes, dots.map(dot).reverse())),
    h("div.chart-foot.muted", clipped && "Outliers are drawn on the edge."));
}
