// Draws the lines of a log, which the server has cut into runs of styled text.

import { h } from "./dom.js";

const effects = { 1: "bold", 2: "faint", 3: "italic", 4: "underline", 9: "struck" };

// colour is one of xterm's 256. The first 16 follow the theme, so that they can be read on either.
function colour(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  if (index >= 232) return `rgb(${Array(3).fill(8 + 10 * (index - 232)).join(" ")})`;
  const level = (place) => [0, 95, 135, 175, 215, 255][Math.floor((index - 16) / place) % 6];
  return `rgb(${level(36)} ${level(6)} ${level(1)})`;
}

// The styles are term-fg1 for an effect, term-fg31 and term-bg41 for a colour, term-fgi91 for a bright
// one and term-fgx208 for one of 256.
function styled({ text, styles }) {
  if (!styles) return text;
  const span = h("span", text);
  for (const [, layer, kind, digits] of styles.matchAll(/term-(fg|bg)([ix]?)(\d+)/g)) {
    const code = Number(digits);
    if (kind !== "x" && code < 10) span.classList.add(effects[code] ?? "plain");
    else span.style.setProperty(`--${layer}`, colour(kind === "x" ? code : code % 10));
  }
  return span;
}

export const line = (runs) => h("div", runs.map(styled));
