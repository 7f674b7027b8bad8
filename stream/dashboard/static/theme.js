// Light or dark: as the system has it, until the button is pressed.

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function setUpTheme(button, onChange) {
  const system = () => (prefersDark.matches ? "dark" : "light");
  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? system();
    onChange();
  };
  button.onclick = () => {
    const other = root.dataset.theme === "dark" ? "light" : "dark";
    if (other === system()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other);
    apply();
  };
  prefersDark.onchange = apply;
  apply();
}

/** A variable of theme.css, for the charts, which cannot read them. */
export const themed = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();

export function translucent(name, opacity) {
  const channels = themed(name)
    .match(/\w\w/g)
    .map((hex) => parseInt(hex, 16));
  return `rgba(${channels},${opacity})`;
}

/** The name of a state's colour, given the states that have one. */
export const stateColour = (states, state) => `state-${states.includes(state) ? states.indexOf(state) : "other"}`;
