// Keeps labels from covering each other.

/** @typedef {{left: number, right: number, top: number, bottom: number}} Box */

/** @param {Box} a @param {Box} b */
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/**
 * Gives each label in turn the first of its `shifts` that is free, and hides it if none is.
 * @param {HTMLElement[]} labels The most important first.
 * @param {(box: DOMRect) => number[][]} shifts In pixels, to the right and down.
 * @param {Element[]} obstacles
 */
export function separate(labels, shifts, obstacles = []) {
  for (const label of labels) label.style.transform = "";
  /** @type {Box[]} */
  const taken = obstacles.map((each) => each.getBoundingClientRect());
  // All are measured before any is moved, so that the page is laid out once.
  for (const [place, box] of labels.map((each) => each.getBoundingClientRect()).entries()) {
    const free = shifts(box)
      .map(([x, y]) => ({ x, y, left: box.left + x, right: box.right + x, top: box.top + y, bottom: box.bottom + y }))
      .find((moved) => !taken.some((other) => overlap(moved, other)));
    labels[place].style.visibility = free ? "" : "hidden";
    if (!free) continue;
    labels[place].style.transform = `translate(${free.x}px, ${free.y}px)`;
    taken.push(free);
  }
}
