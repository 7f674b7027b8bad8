// A posterior or an HMM: what it believes, why, and how it got there.

import { h } from "./dom.js";
import { ago, count, duration, exactPercent, percent, quantity, seconds } from "./format.js";
import { figures, meter, panel, swatch, tag } from "./parts.js";
import { stateColour } from "./theme.js";
import { timelineChart } from "./timeline.js";

const MOST_BARS = 12;
const state = (view, name) => [swatch(stateColour(view.states, name)), name];

export function discretePreview(view) {
  const { estimate, truth } = view;
  const answer = h("p.answer", state(view, estimate.state), h("small", ` ${percent(estimate.probability)} likely`));
  return [h("div.row", answer, truth && tag(`Truth: ${truth.state}`)), timelineChart(view, true)];
}

export function discretePage(view) {
  const { estimate, truth, health } = view;
  const undecided = [
    h("span.muted", "Not yet"),
    view.decide_at && h("small", ` needs ${exactPercent(view.decide_at, 6)}`),
  ];
  const about = view.kind === "hmm" ? "Probabilities use only the past. The decoded path also uses hindsight." : null;
  return [
    figures(
      ["State", state(view, estimate.state)],
      ["Probability", percent(estimate.probability)],
      view.decide_at && ["Decision", estimate.decision == null ? undecided : state(view, estimate.decision)],
      truth && ["Truth", state(view, truth.state)],
      ["In this state for", duration(health.time - seconds(estimate.since))],
      ["Readings", count(estimate.readings)],
    ),
    h(
      "div.columns",
      panel("Recent history", about, key(view), timelineChart(view, false)),
      h("div.stack", probabilities(view), evidence(view)),
    ),
  ];
}

function key(view) {
  const band = (kind, label) => h("li", h(`span.swatch.${kind}`), label);
  return h(
    "ul.key",
    view.states.map((name) => h("li", state(view, name))),
    view.states.length < Object.keys(view.estimate.probabilities).length &&
      h("li", swatch("state-other"), "Other states"),
    view.kind === "hmm" && [band("settled", "Settled"), band("undecided", "Undecided, may still change")],
    view.segments.some((segment) => !segment.exact) && band("forced", "Settled early, as the window was full"),
  );
}

function probabilities(view) {
  const all = Object.entries(view.estimate.probabilities);
  const shown =
    all.length > view.states.length
      ? all.sort((one, other) => other[1] - one[1]).slice(0, MOST_BARS)
      : view.states.map((name) => [name, view.estimate.probabilities[name]]);
  const bar = ([name, share]) =>
    h("li", h("span", name), h("span", percent(share)), meter(share, stateColour(view.states, name)));
  const note = all.length > shown.length ? `The likeliest ${shown.length} of ${count(all.length)} states.` : null;
  return panel("Belief now", note, h("ul.bars", shown.map(bar)));
}

function evidence(view) {
  const { estimate, detail, health } = view;
  const others = Object.entries(estimate.probabilities).filter(([name]) => name !== estimate.state);
  const [rival] = others.reduce((best, each) => (each[1] > best[1] ? each : best), others[0] ?? []);
  const strongest = Math.max(Math.log(10), ...Object.values(estimate.evidence).map(Math.abs));
  const bar = ([name, input]) => {
    const weight = estimate.evidence[name] ?? 0;
    const favoured = weight > 0 ? estimate.state : rival;
    const odds = Math.abs(weight) > Math.log(1000) ? "over 1,000" : quantity(Math.exp(Math.abs(weight)));
    return h(
      "li",
      h("span", name, " ", ["quiet", "offline", "missing"].includes(input.status) && tag(input.status, true)),
      h("span", Math.abs(weight) < 0.01 ? "says nothing" : `${odds}× for ${favoured}`),
      meter(weight / strongest, stateColour(view.states, favoured), true),
      h("span.muted.small", input.time == null ? "Not heard yet" : [shown(input.value), ago(input.time, health.time)]),
    );
  };
  const note = rival && `How far each input tips the odds of ${estimate.state} against ${rival}.`;
  return panel("Why", note, h("ul.bars", Object.entries(detail.inputs).map(bar)));
}

function shown(value) {
  if (value == null) return "Last heard ";
  const parts = typeof value === "object" ? Object.values(value) : [value];
  return `Last value ${parts.map((part) => (typeof part === "number" ? quantity(part) : part)).join(", ")} · `;
}
