// The images that jobs logged: a card for each name and job, with a slider over the steps.

import { get, identityOf, pathOf, ticketed, wasCutOff } from "../api.js";
import { openDialog } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { afterPause, oneAtATime } from "../pace.js";
import { failure, isActive, section } from "../parts.js";

const mostCards = 48;

// imageGrid's update takes a list of {job, tags}. Cards of one name share their step.
export function imageGrid(route) {
  const [grid, rest] = [h("div.images"), h("p.muted")];
  const element = section("Images", grid, rest);
  const cards = new Map();
  function update(sources) {
    const sought = route.get("metric").toLowerCase();
    const wanted = sources.flatMap(({ job, tags }) => (tags ?? []).map((tag) => ({ job, tag })))
      .filter(({ tag }) => tag.toLowerCase().includes(sought)).sort((a, b) => a.tag.localeCompare(b.tag));
    element.hidden = wanted.length === 0;
    show(grid, wanted.slice(0, mostCards).map(({ job, tag }) => {
      const key = JSON.stringify([pathOf(job), job.createdAt, tag]);
      if (!cards.has(key)) cards.set(key, card(route, key, tag));
      return cards.get(key)(job, sources.length > 1);
    }));
    show(rest, wanted.length > mostCards && `The first ${mostCards} of ${format.count(wanted.length)} are shown.`);
  }
  return { element, update };
}

// card returns a function that brings the card up to date, and gives its element.
function card(route, key, tag) {
  const element = h("figure.card.chart", { "data-key": key });
  const stepKey = `image.${tag}`;
  const choose = afterPause(50, (place) => route.set({ [stepKey]: place }));
  let job, named, images, listed, shown;

  // The address holds STEP or STEP.N, for the Nth image of that step. With neither, the card follows the latest.
  function placeOf(index) {
    const before = images.slice(0, index).filter(({ step }) => step === images[index].step).length;
    return index === images.length - 1 ? "" : [images[index].step, before].join(".");
  }

  function chosenIndex() {
    if (!route.get(stepKey)) return images.length - 1;
    const [step, nth = 0] = route.get(stepKey).split(".").map(Number);
    const same = images.flatMap((image, i) => (image.step === step ? [i] : []));
    return same[nth] ?? Math.max(0, images.findLastIndex((image) => image.step <= step));
  }

  async function draw() {
    const [path, identity] = [`jobs/${pathOf(job)}`, identityOf(job)];
    const state = JSON.stringify([job.status, job.attempt, isActive(job) && Math.floor(Date.now() / 3000)]);
    if (state !== listed) [images, listed] = [await get(`${path}/images`, { ...identity, name: tag }, route.signal), state];
    const index = chosenIndex();
    const { id, step, run, attempt, caption } = images[index];
    const address = () => ticketed(`${path}/image`, { ...identity, id });
    if (shown?.id !== id) shown = { id, src: await address() };
    const onerror = () => {
      shown.broken = true;
      redraw();
    };
    const enlarge = async () => openDialog(`${tag}, step ${format.count(step)}`, h("div.preview", h("img", { alt: tag, src: await address() })));
    show(element,
      h("figcaption", h("h3", tag, named && h("span.muted", ` ${format.reference(job)}`))),
      shown.broken ? h("div.picture.muted", "Its file has been removed, or holds no image")
        : h("button.picture", { "aria-label": `Enlarge ${tag}`, onclick: enlarge }, h("img", { alt: caption || tag, src: shown.src, onerror })),
      h("label.option", format.listed(`step ${format.count(step)}`, images.some((other) => other.run !== run) && run, job.attempt > 1 && `attempt ${attempt}`),
        images.length > 1 && h("input", { type: "range", min: 0, max: images.length - 1, value: index, oninput: ({ target }) => choose(placeOf(Number(target.value))) })),
      h("div.chart-foot.muted", caption));
  }

  const redraw = oneAtATime(() => draw().catch((error) => wasCutOff(error) || show(element, failure(error))));
  return (...latest) => {
    [job, named] = latest;
    redraw();
    return element;
  };
}
