// Words numbers, times and commands.

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const listed = (...parts) => parts.filter(Boolean).join(" · ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// exact takes a metric's value, which is a string when it is not finite, and keeps every digit.
export const exact = (value) => (value == null ? "–" : String(value).replace("Infinity", "∞"));

// Past beforeNoise digits, what sets a value off from a whole number is most often the noise of arithmetic.
const [fewestDigits, beforeNoise, mostDigits] = [4, 9, 17];

// number rounds a value to so many digits, or to more where it would pass for a whole number, as 0.99996 for 1.
export function number(value, digits = fewestDigits) {
  if (typeof value !== "number") return exact(value);
  const size = Math.abs(value);
  if (size >= 1e12 || (size < 1e-3 && size > 0)) return value.toExponential(digits - 1);
  if (Number.isInteger(value)) return count(value);
  if (size >= 1e3) return value.toLocaleString("en-US", { maximumFractionDigits: Math.max(0, digits - String(Math.floor(size)).length) });
  const text = value.toPrecision(digits);
  return Number.isInteger(Number(text)) && digits < beforeNoise ? number(value, digits + 1) : text;
}

// digitsFor is the fewest digits at which no two of these values that differ look the same.
export function digitsFor(values) {
  const distinct = [...new Set(values.filter((value) => typeof value === "number"))];
  let digits = fewestDigits;
  while (digits < mostDigits && new Set(distinct.map((value) => Number(number(value, digits).replaceAll(",", "")))).size < distinct.length) digits++;
  return digits;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${(size / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const two = (n) => String(Math.floor(n)).padStart(2, "0");
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${two(seconds % 60)}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${two((seconds / 60) % 60)}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

// took is how long a job or step ran, or has run so far.
export function took({ startedAt, finishedAt }) {
  if (!startedAt) return "–";
  const milliseconds = (finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt);
  if (finishedAt && milliseconds < 1000) return `${milliseconds}ms`;
  return finishedAt && milliseconds < 10_000 ? `${(milliseconds / 1000).toFixed(1)}s` : duration(milliseconds);
}

export function ago(time) {
  const since = Date.now() - Date.parse(time);
  return since < 60_000 ? "just now" : `${duration(since).split(" ")[0]} ago`;
}

export const clock = (time) => time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

// shellWord is read back as the same word by bash and zsh. A control character would not survive
// being shown and copied, so it is written as an escape.
export function shellWord(word, index) {
  // As the first word, NAME=VALUE would set a variable.
  if (/^[\w@%+:,./-][\w@%+:,./=-]*$/.test(word) && (index > 0 || !word.includes("="))) return word;
  if (!/[\0-\x1f\x7f]/.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  const escaped = (character) => (character === "\n" ? "\\n" : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
  return `$'${word.replace(/[\0-\x1f\x7f\\'!]/g, escaped)}'`;
}

export const command = (words) => (words ?? []).map(shellWord).join(" ");

export const pairs = (values) => Object.entries(values ?? {}).map((pair) => pair.join("="));

export const reference = ({ namespace, name }) => (namespace === "default" ? name : `${namespace}/${name}`);

export const timeOfDay = (time) => new Date(time).toLocaleTimeString();

export const demand = ({ nodes, milliCpu, memory, milliGpuPerNode }) =>
  listed(
    nodes > 1 && plural(nodes, "node"),
    plural(milliCpu / 1000, "CPU"),
    memory && bytes(memory),
    milliGpuPerNode && plural((milliGpuPerNode * nodes) / 1000, "GPU"),
  );
