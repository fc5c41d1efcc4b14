// The address of a view. All that the reader has chosen stands in its query, so a reload or a link restores it.

import { withQuery } from "./api.js";

export function currentRoute(signal, refresh) {
  const [path, search] = location.hash.split("?");
  const [, kind, namespace, name] = path.split("/");
  let query = new URLSearchParams(search);
  const route = {
    kind,
    id: { namespace, name },
    // signal ends when the reader leaves the view.
    signal,
    refresh,
    get: (key) => query.get(key) ?? "",
    all: (key) => query.getAll(key),
    values: () => Object.fromEntries([...query.keys()].map((key) => [key, query.getAll(key)])),
    // set changes the query in place, so that Back still leaves the view.
    set(values) {
      if (signal.aborted) return;
      const changed = withQuery("", { ...route.values(), ...values });
      query = new URLSearchParams(changed);
      history.replaceState(history.state, "", (path || "#/jobs") + changed);
      refresh();
    },
    // include adds values to a key's list, or takes them out.
    include(key, values, wanted) {
      route.set({ [key]: [...route.all(key).filter((value) => !values.includes(value)), ...(wanted ? values : [])] });
    },
  };
  return route;
}
