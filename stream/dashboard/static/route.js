// All that is on screen is named in the address, so any view can be linked to, reloaded or gone back from.

export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { screen: path || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryString(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

export const link = (screen, query = {}) => `#/${screen === "overview" ? "" : screen}${queryString(query)}`;
export const entityLink = (estimator, entity) => link("entity", { estimator, entity });

/** Changes what the present screen shows, without adding a step for the back button. */
export function refine(changes) {
  const { screen, query } = currentRoute();
  location.replace(link(screen, { ...query, ...changes }));
}
