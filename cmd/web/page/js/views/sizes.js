// Jobs' sizes on disk. Measuring walks their folders, so a table does not wait for it, and it is seldom repeated.

import { get, pathOf } from "../api.js";
import { oneAtATime } from "../pace.js";
import { isActive } from "../parts.js";

const [whileActive, otherwise] = [15_000, 120_000];

// sizeBook calls changed when it has learnt more. Its update takes the jobs on screen.
export function sizeBook(signal, changed) {
  const known = new Map();
  const keyOf = (job) => JSON.stringify([pathOf(job), job.createdAt]);
  let jobs = [];

  function isDue(job) {
    const { status, time } = known.get(keyOf(job)) ?? {};
    return status !== job.status || Date.now() - time > (isActive(job) ? whileActive : otherwise);
  }

  const measure = oneAtATime(async () => {
    const due = jobs.filter(isDue);
    // After a failure the cells stay empty, and the next refresh tries again.
    const sizes = due.length > 0 && (await get("sizes", { job: due.map(pathOf) }, signal).catch(() => null));
    if (!sizes) return;
    for (const job of due) known.set(keyOf(job), { bytes: sizes[pathOf(job)], status: job.status, time: Date.now() });
    changed();
  });

  return {
    of: (job) => known.get(keyOf(job))?.bytes,
    update(latest) {
      jobs = latest;
      measure();
    },
  };
}
