// What the whole page shares, apart from its address and the service's views.

/** Behind a proxy, several services may share an origin. @param {string} name */
const keyOf = (name) => `beliefstream ${location.pathname} ${name}`;

/**
 * A browser that blocks cookies refuses its storage too. Choices then last as long as the page.
 * @type {Record<string, string>}
 */
const storage = (() => {
  try {
    return localStorage ?? {};
  } catch {
    return {};
  }
})();

/** @param {string} name @returns {string | null} */
export const recall = (name) => storage[keyOf(name)] ?? null;

export const ui = {
  theme: "light",
  paused: false,
  session: recall("session"),
  notation: recall("notation") ?? "degrees",
  /** Counts actions, after each of which the view is fetched afresh. */
  actions: 0,
  /** @type {string | null} The rows of a list that keep their places, as JSON. */
  held: null,
  /** @type {Child} */
  dialog: null,
  /** @type {{text: string, failed: boolean} | null} What the last action did. */
  outcome: null,
  redraw() {},
};

/** @param {Partial<typeof ui>} changes */
export function change(changes) {
  Object.assign(ui, changes);
  ui.redraw();
}

/** Keeps it for the next visit. Null forgets it. @param {string} name @param {string | null} value */
export function remember(name, value) {
  if (value === null) delete storage[keyOf(name)];
  else storage[keyOf(name)] = value;
}

// Signing in or out in one tab does so in the others.
addEventListener("storage", ({ key }) => key === keyOf("session") && change({ session: recall("session") }));
