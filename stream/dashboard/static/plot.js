// The one door to the chart library: loads it when first needed, and redraws the charts that can be seen.

import { h } from "./dom.js";
import { themed } from "./theme.js";

const drawn = new Set();
const visible = new WeakSet();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) visible.add(target) && target.draw(target);
      else visible.delete(target);
    }
  },
  { rootMargin: "200px" },
);
let loading;

/** An element that `draw(element)` fills, now and after each update. */
export const chart = (label, draw, attributes) =>
  h("div.chart", { role: "img", "aria-label": label, draw, ...attributes });

export async function drawCharts() {
  const charts = document.querySelectorAll(".chart");
  if (charts.length) await load();
  for (const element of drawn) {
    if (element.isConnected) continue;
    drawn.delete(element);
    watcher.unobserve(element);
    Plotly.purge(element);
  }
  for (const element of charts) {
    if (visible.has(element)) element.draw(element);
    else if (window.Plotly && element.isConnected) drawn.add(element) && watcher.observe(element);
  }
}

function load() {
  return (loading ??= new Promise((resolve) => {
    const script = h("script", { src: "static/plotly.js" });
    script.onload = resolve;
    script.onerror = () => (loading = null); // the next view tries again
    document.head.append(script);
  }));
}

export function plot(element, traces, layout, config) {
  const font = { family: themed("font"), size: 11.5, color: themed("muted") };
  const hoverlabel = {
    bgcolor: themed("surface"),
    bordercolor: themed("line"),
    font: { ...font, color: themed("ink") },
  };
  const clear = "rgba(0,0,0,0)";
  const frame = { width: element.clientWidth, height: element.clientHeight, paper_bgcolor: clear, plot_bgcolor: clear };
  return Plotly.react(
    element,
    traces,
    { ...frame, font, hoverlabel, showlegend: false, ...layout },
    { displayModeBar: false, showTips: false, doubleClick: false, ...config },
  );
}

export const axis = (more) => ({ gridcolor: themed("line"), zeroline: false, fixedrange: true, ...more });

/** The library reads tags, entities and templates in its text, so anything that a user wrote goes through here. */
export function plain(text, longest = 40) {
  const cut = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return cut.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** The library knows no time zones, so its dates are shifted to show the local time. */
export const localDate = (seconds, at = seconds) => 1000 * (seconds - 60 * new Date(1000 * at).getTimezoneOffset());
