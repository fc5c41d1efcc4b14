// Words numbers, times and commands.

export const count = (n) => n.toLocaleString("en-US");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const listed = (...parts) => parts.filter(Boolean).join(" · ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// number takes a metric's value, which is a string when it is not finite.
export function number(value) {
  if (typeof value !== "number") return value?.replace("Infinity", "∞") ?? "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size < 1e-3 && size > 0)) return value.toExponential(2);
  return Number.isInteger(value) || size >= 1e4 ? count(Math.round(value)) : value.toPrecision(4);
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

export const command = (words) => (words ?? []).map((word) => (/^$|[\s"']/.test(word) ? JSON.stringify(word) : word)).join(" ");

export const reference = ({ namespace, name }) => (namespace === "default" ? name : `${namespace}/${name}`);

export const demand = ({ nodes, milliCpu, memory, milliGpuPerNode }) =>
  listed(
    nodes > 1 && plural(nodes, "node"),
    plural(milliCpu / 1000, "CPU"),
    memory && bytes(memory),
    milliGpuPerNode && plural((milliGpuPerNode * nodes) / 1000, "GPU"),
  );
