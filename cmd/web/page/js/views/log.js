// The end of a step's log, which follows the job unless the reader has scrolled up.

import { download, eachLine, pathOf, wasCutOff } from "../api.js";
import { h, show } from "../dom.js";
import { whileVisible } from "../pace.js";
import { empty, failure, isFinished, menu } from "../parts.js";
import { line } from "../terminal.js";

const tails = [["1000", "Last 1,000 lines"], ["10000", "Last 10,000 lines"]];

export function logTab(route, identity) {
  const path = `jobs/${pathOf(route.id)}/log`;
  const [toolbar, trouble, remark, lines] = [h("div.toolbar"), h("div"), h("div"), h("div.lines")];
  const pane = h("div.card.log", { tabindex: 0, role: "region", "aria-label": "Log" }, lines, remark);
  const toEnd = () => (pane.scrollTop = pane.scrollHeight);
  const jump = h("button.jump", { hidden: true, onclick: toEnd }, "Jump to the end");
  const atEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 30;
  pane.onscroll = () => (jump.hidden = atEnd());
  let stream;

  function draw({ drop, lines: added }, first, tail) {
    const following = atEnd() && getSelection().isCollapsed;
    for (let i = 0; i < drop; i++) lines.lastChild?.remove();
    // A stream that starts over, as when the tab is shown again, keeps the reader's place.
    if (first) show(lines, added.map(line));
    else lines.append(...added.map(line));
    // Lines are taken from under a reader only when they are far too many.
    for (let excess = lines.childElementCount - (following ? tail : 50_000); excess > 0; excess--) lines.firstChild.remove();
    show(remark, !lines.firstChild && empty("This step has printed nothing"));
    if (following) toEnd();
    pane.onscroll();
  }

  async function follow(own, values) {
    const signal = AbortSignal.any([own.stop.signal, route.signal, await whileVisible()]);
    let first = true;
    try {
      await eachLine(path, values, signal, (frame) => {
        draw(frame, first, Number(values.tail));
        first = false;
      });
    } catch (error) {
      own.broken = wasCutOff(error);
      if (!own.broken) show(remark, failure(error));
    }
    own.ended = true;
  }

  return {
    element: h("div", toolbar, trouble, h("div.log-frame", pane, jump)),
    update({ job, defaultStep }) {
      const values = { ...identity, step: route.get("step") || defaultStep, tail: route.get("tail") || tails[0][0] };
      const save = () => download(`${path}/raw`, { ...identity, step: values.step }).then(() => show(trouble), (error) => show(trouble, failure(error)));
      show(toolbar,
        menu("Step", job.steps.map(({ name }) => [name, name]), values.step, (step) => route.set({ step })),
        menu("Length", tails, values.tail, (tail) => route.set({ tail })),
        h("div.actions", h("button", { onclick: save }, "Download the whole log")));
      const wanted = JSON.stringify(values);
      // A stream ends when the job is suspended. One that had yet to start is resumed as the same attempt.
      const resumed = stream?.ended && !isFinished(job) && job.status !== "Suspended";
      if (stream?.wanted === wanted && !stream.broken && !resumed) return;
      stream?.stop.abort();
      stream = { wanted, stop: new AbortController() };
      follow(stream, values);
    },
  };
}
