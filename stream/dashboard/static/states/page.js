// An entity with states: what it believes, why, and what happened.

import { h } from "../dom.js";
import { ago, between, clock, count, elapsed, givenPercent, percent, seconds } from "../format.js";
import { command, confirmThen, resetButton } from "../operator.js";
import { button, empty, figures, named, noData, note, select, tag } from "../parts.js";
import { link } from "../route.js";
import { flags, lagging, timeLeft } from "../screens/standing.js";
import { ui } from "../store.js";
import { useState } from "../vendor/hooks.js";
import { Chart, isChart } from "./chart.js";
import { eventPanels, runsPanel } from "./lists.js";
import { periodControls } from "./period.js";
import { beliefPanel, learnedPanel, whyPanel } from "./why.js";

const RESET = "Its belief goes back to the prior, and any cycle or alert ends. Its history is kept.";
const LABEL =
  "This replaces what was decoded for that period, in its history and totals. A label that reaches to now also " +
  "changes its belief, and an entity that learns will learn from it.";

/** @param {EntityProps<Api.StatesView>} props */
export function StatesPage(props) {
  const { view, setup, about, target, frame } = props;
  const { estimate, detail, picture } = view;
  const totals = setup.history && h("a.button", { href: link("totals", target) }, "Totals");
  const gone = h("p.notice", "This entity is no longer held. Its history remains.");
  return [
    frame(totals, ui.session && estimate && resetButton(target, RESET)),
    estimate ? standing(estimate, view, about) : gone,
    h(
      "div.columns",
      h("div.stack", history(props), isChart(picture) && [eventPanels(picture), runsPanel(picture, about.states)]),
      estimate &&
        h(
          "div.stack",
          beliefPanel(about, estimate),
          detail && whyPanel(about, estimate, detail, view),
          detail?.learned && learnedPanel(about, detail.learned, target),
        ),
    ),
  ];
}

/** @param {Api.StatesEstimate} estimate @param {Api.StatesView} view @param {Api.About} about */
function standing(estimate, { detail, truth, health }, about) {
  const { states, decide_at: level } = about;
  const now = health.time;
  const heard = Math.max(...Object.values(detail?.inputs ?? {}).map((each) => (each.time ? seconds(each.time) : 0)), 0);
  const left = timeLeft(estimate, now);
  const undecided = [h("span.muted", "Not yet"), level != null && h("small", ` needs ${givenPercent(level)}`)];
  const alerts = Object.entries(detail?.alerts ?? {}).filter(([, alert]) => alert.active);
  const tags = [...alerts.map(([name]) => tag(name, "alarm")), ...flags({ ...estimate, decision: null })];
  return figures(
    ["State", estimate.stale ? noData(estimate.state) : named(states, estimate.state), tags],
    !estimate.stale && ["Probability", percent(estimate.probability, level), lagging(about, estimate)],
    level != null && ["Decision", estimate.decision == null ? undecided : named(states, estimate.decision)],
    truth?.state && ["Truth", named(states, truth.state)],
    !estimate.stale && ["In this state for", elapsed(estimate.since, now)],
    detail?.cycle?.start && ["Cycle so far", elapsed(detail.cycle.start, now)],
    left && [
      "Time left",
      left.median,
      h("small", ` until ${clock(left.end, false)}`),
      h("small.below", `likely ${left.range}`),
    ],
    heard > 0 && [
      "Last reading",
      h(estimate.stale ? "span.warning" : "span", ago(heard, now)),
      h("small.below", `${count(estimate.readings)} in all`),
    ],
  );
}

/** @param {EntityProps<Api.StatesView>} props */
function history({ view, query, setup, about, target }) {
  const { picture, estimate, detail, truth } = view;
  const drawable = isChart(picture);
  const mayLabel = ui.session && estimate && about.commands.includes("label");
  /** @param {Span} stretch @param {() => void} done */
  const label = (stretch, done) => h(Labeller, { states: about.states, target, stretch, done });
  const thinned = drawable && [picture.estimates, ...picture.readings].some((each) => each.thinned);
  return h(
    "section.panel",
    { "aria-label": "History" },
    h("div.row", h("h2", "History"), drawable && periodControls(query, picture, picture.now)),
    drawable
      ? [
          h(Chart, { picture, about, detail, truth, label: mayLabel ? label : undefined }),
          key(about.states, picture, detail),
          note(
            `Drag over a stretch to zoom${mayLabel ? " or to label it" : ""}.`,
            thinned && " Not every reading is drawn at this width, but the peaks are.",
          ),
        ]
      : empty(
          setup.history ? (picture ? "It has no history yet" : "Reading its history…") : "The config keeps no history",
        ),
  );
}

/** @param {string[]} states @param {Api.Chart} picture @param {Api.Detail} [detail] */
function key(states, { timeline, estimates, gaps, forced, labels }, detail) {
  const seen = new Set([
    ...(timeline.thinned ? Object.keys(timeline.shares) : timeline.state),
    ...Object.keys(estimates.probabilities),
  ]);
  /** @param {boolean} shown @param {string} kind @param {string} text */
  const pattern = (shown, kind, text) => shown && h("li", h("span.swatch.patterned", h(`i.${kind}`)), text);
  return h(
    "ul.key",
    states.filter((state) => seen.has(state)).map((state) => h("li", named(states, state))),
    gaps.length > 0 && h("li", noData()),
    pattern(Boolean(detail?.undecided?.length), "undecided", "may still change"),
    pattern(forced.length > 0, "forced", "settled without all the evidence"),
    pattern(labels.length > 0, "labelled", "labelled"),
  );
}

/** @param {{states: string[], target: Api.Target, stretch: Span, done: () => void}} props */
function Labeller({ states, target, stretch, done }) {
  const [state, choose] = useState("");
  const [from, to] = [stretch.from, stretch.to].map((time) => new Date(1000 * time).toISOString());
  const what = `${state} for ${between(stretch.from, stretch.to)}`;
  const answer = `${target.entity} is labelled ${what}.`;
  const send = async () => (await command(target, "label", { state, from, to }, answer)) && done();
  const ask = () => confirmThen(`Label ${target.entity} as ${what}?`, LABEL, "Label", send);
  return [
    select("It was really", state, [["", "It was really…"], ...states], choose),
    button("Label", ask, { class: "primary", disabled: !state }),
  ];
}
