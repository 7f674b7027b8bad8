// All that is on screen is named in the address, so any view can be linked to, reloaded or gone back from.

/** @returns {{screen: string, query: Query}} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { screen: path || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** @param {QueryChanges} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = String(new URLSearchParams(given.map(([key, value]) => [key, `${value}`])));
  return text && `?${text}`;
}

/** @param {string} screen @param {QueryChanges} query */
export const link = (screen, query = {}) => `#/${screen === "overview" ? "" : screen}${queryString(query)}`;
/** @param {string} estimator @param {string} entity @param {QueryChanges} more */
export const entityLink = (estimator, entity, more = {}) => link("entity", { estimator, entity, ...more });

/** The present screen with some of its query changed. @param {QueryChanges} changes */
export function refined(changes) {
  const { screen, query } = currentRoute();
  return link(screen, { ...query, ...changes });
}

/** Changes what the present screen shows, without adding a step for the back button. @param {QueryChanges} changes */
export const refine = (changes) => location.replace(refined(changes));

/** The same, as a step that the back button undoes. @param {QueryChanges} changes */
export const visit = (changes) => location.assign(refined(changes));
