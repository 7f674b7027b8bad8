// Light or dark, as the system has it until the button is pressed, and the colours of states.

import { change, recall, remember, ui } from "./store.js";

export const NO_DATA = "no data";
const NAMED_COLOURS = 12;
const GOLDEN_ANGLE = 137.5;
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (prefersDark.matches ? "dark" : "light");
const colours = new Map();

export function applyTheme() {
  const theme = recall("theme") ?? system();
  root.dataset.theme = theme;
  colours.clear();
  change({ theme });
}
prefersDark.onchange = applyTheme;

export function switchTheme() {
  const other = ui.theme === "dark" ? "light" : "dark";
  remember("theme", other === system() ? null : other);
  applyTheme();
}

/** A variable of theme.css, for a canvas, which cannot read them. @param {string} name @returns {string} */
export function themed(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(root).getPropertyValue(`--${name}`).trim());
  return colours.get(name);
}

/**
 * By its place in the config, so that a state has one colour on every screen.
 * @param {string[]} states @param {string} state
 */
export function stateColour(states, state) {
  const place = states.indexOf(state);
  if (place >= NAMED_COLOURS) return `hsl(${(place * GOLDEN_ANGLE) % 360} 45% ${45 + 10 * (place % 3)}%)`;
  return themed(`state-${place < 0 ? "other" : place}`);
}
