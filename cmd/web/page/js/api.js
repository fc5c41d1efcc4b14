// Talks to the server. The token lives in localStorage, which belongs to this port alone.

// adoptToken moves the token from the printed link into storage, and out of the address bar.
export function adoptToken() {
  const token = location.hash.match(/^#token=(\w+)/)?.[1];
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", "#/jobs");
}

// withQuery leaves out empty values, and repeats the name for each of a list.
export function withQuery(path, values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return query ? `${path}?${query}` : path;
}

export const pathOf = ({ namespace, name }) => `${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;

function unanswered(error) {
  throw error.name === "AbortError" ? error : Object.assign(new Error("Handcar does not answer. Is “handcar ui” still running?"), { status: 0 });
}

// request fails with an Error whose status is the HTTP one, or 0 if the server is gone.
export async function request(address, { headers, ...options } = {}) {
  const response = await fetch(address, { ...options, headers: { ...headers, Authorization: `Bearer ${localStorage.getItem("token")}` } }).catch(unanswered);
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response;
}

// wasCutOff says that the page has moved on, or that the server has gone, which main.js reports.
export const wasCutOff = (error) => error.name === "AbortError" || error.status === 0;

export const get = async (path, values, signal) => (await request(withQuery(`/api/${path}`, values), { signal })).json();
export const post = async (path) => (await request(`/api/${path}`, { method: "POST" })).json();

// ticketed gives an address that works without the token, for an image or a download.
export const ticketed = (path, values) => get("ticket", { for: withQuery(`/api/${path}`, values) });

export async function download(path, values) {
  Object.assign(document.createElement("a"), { href: await ticketed(path, values), download: "" }).click();
}

// eachLine visits a stream of JSON lines.
export async function eachLine(path, values, signal, visit) {
  const response = await request(withQuery(`/api/${path}`, values), { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read().catch(unanswered)).done; ) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    lines.forEach((line) => visit(JSON.parse(line)));
  }
}
