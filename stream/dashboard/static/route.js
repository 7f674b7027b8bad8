// All that is on screen is named in the address, so any view can be linked to, reloaded or gone back from.

/** @typedef {Record<string, string>} Query */

/** @returns {{screen: string, query: Query}} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { screen: path || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {Record<string, any>} query */
export function queryString(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

export const link = (screen, query = {}) => `#/${screen === "overview" ? "" : screen}${queryString(query)}`;
export const entityLink = (estimator, entity, more = {}) => link("entity", { estimator, entity, ...more });

/** The present screen with some of its query changed. */
export function refined(changes) {
  const { screen, query } = currentRoute();
  return link(screen, { ...query, ...changes });
}

/** Changes what the present screen shows, without adding a step for the back button. */
export const refine = (changes) => location.replace(refined(changes));

/** The same, as a step that the back button undoes. */
export const visit = (changes) => location.assign(refined(changes));
