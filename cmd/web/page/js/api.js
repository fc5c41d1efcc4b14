// Talks to the server. The token lives in localStorage, which belongs to this port alone.

// adoptToken moves the token from the printed link into storage, and out of the address bar. A view may follow it.
export function adoptToken() {
  const [, token, view] = location.hash.match(/^#token=(\w+)(\/.*)?/) ?? [];
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", `#${view ?? "/jobs"}`);
}

// withQuery leaves out empty values, and repeats the name for each of a list.
export function withQuery(path, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""))).replaceAll("%2F", "/");
  return query ? `${path}?${query}` : path;
}

export const pathOf = ({ namespace, name }) => `${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;

// identityOf ties a request to this job and attempt. The server refuses it once the name means another job, or
// the job has started again. A queued job counts as the attempt that it waits for.
export const identityOf = (job) => ({ created: job.createdAt, attempt: job.attempt + (job.status === "Queued" ? 1 : 0) });

const noAnswer = () => Object.assign(new Error("Handcar does not answer."), { status: 0 });

function unanswered(error) {
  throw error.name === "AbortError" ? error : noAnswer();
}

let connection = new AbortController();

// giveUpOnRequests fails all that are under way, which on a stalled connection would wait for ever.
export function giveUpOnRequests() {
  connection.abort(noAnswer());
  connection = new AbortController();
}

// request fails with an Error whose status is the HTTP one, or 0 if the server is gone.
export async function request(path, values, { headers, signal, ...options } = {}) {
  const response = await fetch(withQuery(`/api/${path}`, values), {
    ...options,
    signal: AbortSignal.any([connection.signal, signal].filter(Boolean)),
    headers: { ...headers, Authorization: `Bearer ${localStorage.getItem("token")}` },
  }).catch(unanswered);
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response;
}

// wasCutOff says that the page has moved on, or that the server has gone, which freshness.js reports.
export const wasCutOff = (error) => error.name === "AbortError" || error.status === 0;

export const get = async (path, values, signal) => (await request(path, values, { signal })).json().catch(unanswered);

export async function post(path, values, body = {}) {
  try {
    return await (await request(path, values, { method: "POST", body: JSON.stringify(body) })).json();
  } catch (error) {
    if (error.status === 0) error.message += " The request may still take effect, so look before you repeat it.";
    throw error;
  }
}

// ticketed gives an address that works without the token, for an image or a download.
export const ticketed = (path, values) => get("ticket", { for: withQuery(`/api/${path}`, values) });

// download first asks for the file itself, since a browser does not tell the page that a download was refused.
export async function download(path, values) {
  await (await request(path, values)).body.cancel();
  Object.assign(document.createElement("a"), { href: await ticketed(path, values), download: "" }).click();
}

// eachLine visits a stream of JSON lines.
export async function eachLine(path, values, signal, visit) {
  const response = await request(path, values, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read().catch(unanswered)).done; ) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    lines.forEach((line) => visit(JSON.parse(line)));
  }
}
