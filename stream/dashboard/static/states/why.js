// What an entity believes now, why, and what it has learned.

import { h } from "../dom.js";
import { ago, count, exact, per, percent, plural, quantity } from "../format.js";
import { command, confirmThen } from "../operator.js";
import { button, meter, named, note, panel, tag } from "../parts.js";
import { ui } from "../store.js";
import { stateColour } from "../theme.js";

const MOST_BARS = 12;
const NOTHING = 0.01;
const OVERWHELMING = 1000;

/** @param {Api.About} about @param {Api.StatesEstimate} estimate */
export function beliefPanel({ states, decide_at: level }, estimate) {
  /** @type {[string, Api.Share][]} */
  const all = states.map((state) => [state, estimate.probabilities[state] ?? 0]);
  const shown = all.length > MOST_BARS ? all.sort((a, b) => b[1] - a[1]).slice(0, MOST_BARS) : all;
  /** @param {[string, Api.Share]} belief */
  const bar = ([state, share]) =>
    h(
      "li",
      { key: state },
      named(states, state),
      h("span", percent(share, level)),
      meter(share, stateColour(states, state)),
    );
  const some = all.length > shown.length && `The likeliest ${shown.length} of ${count(all.length)} states.`;
  return panel("Belief now", estimate.stale ? "Nothing informs this at present." : some, h("ul.bars", shown.map(bar)));
}

/**
 * @param {Api.About} about @param {Api.StatesEstimate} estimate @param {Api.Detail} detail @param {Api.StatesView} view
 */
export function whyPanel(about, estimate, detail, { lacking, health }) {
  const { carried } = detail;
  const rival = carried.against;
  const weights = new Map(Object.entries(estimate.evidence ?? {}));
  const strongest = Math.min(
    Math.log(OVERWHELMING),
    Math.max(Math.log(10), ...[carried.evidence, ...weights.values()].map(Math.abs)),
  );
  /** @param {Child} title @param {number} weight @param {Child} below */
  function bar(title, weight, below) {
    const favoured = weight > 0 ? estimate.state : rival;
    const times = Math.exp(Math.abs(weight));
    const odds = `${times > OVERWHELMING ? `over ${count(OVERWHELMING)}` : quantity(times)}× for ${favoured}`;
    return h(
      "li",
      h("span", title),
      h("span", Math.abs(weight) < NOTHING ? "says nothing" : odds),
      meter(Math.max(-1, Math.min(1, weight / strongest)), stateColour(about.states, favoured), true),
      h("span.muted.small", below),
    );
  }
  /** @param {[string, Api.Input]} entry */
  function input([name, { status, value, time, rejecting }]) {
    const unit = Object.hasOwn(about.rates, name) && about.rates[name];
    const last = value == null ? "Last heard" : `${unit ? `${quantity(Number(value))} ${per(unit)}` : exact(value)} ·`;
    const without =
      lacking && Object.hasOwn(lacking, name) && ` · ${plural(lacking[name], "message")} lacked its field`;
    const tags = [
      ["quiet", "offline", "missing"].includes(status) && tag(status, "warning"),
      rejecting && tag("rejecting", "warning"),
    ];
    return bar([name, tags], weights.get(name) ?? 0, [
      time == null ? "Not heard yet" : `${last} ${ago(time, health.time)}`,
      without,
    ]);
  }
  const before = `${estimate.state} was ${percent(carried.probabilities[estimate.state])} likely without the inputs below`;
  return (
    rival !== estimate.state &&
    panel(
      "Why",
      `How far each tips the odds of ${estimate.state} against ${rival}.`,
      h("ul.bars", bar(h("i", "Carried over"), carried.evidence, before), Object.entries(detail.inputs).map(input)),
    )
  );
}

/** @param {Api.About} about @param {{words: string[]}} learned @param {Api.Target} target */
export function learnedPanel(about, learned, target) {
  const consequence =
    "It forgets its levels and the lengths of its cycles, and its answers are less sure until it has learned them again.";
  const relearn = () =>
    confirmThen(`Let ${target.entity} learn afresh?`, consequence, "Learn afresh", () => command(target, "relearn"));
  return panel(
    "What it has learned",
    null,
    learned.words.length ? learned.words.map((line) => h("p", line)) : note("Nothing yet."),
    ui.session && about.commands.includes("relearn") && h("div", button("Learn afresh", relearn)),
  );
}
