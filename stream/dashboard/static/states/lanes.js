// The lanes of an entity's chart. Each has a title, what it draws, and `read(time, reach)` for the cursor.

import { h } from "../dom.js";
import { clock, exact, givenPercent, naturally, per, percent, quantity } from "../format.js";
import { named } from "../parts.js";
import { NO_DATA, stateColour, themed } from "../theme.js";
import { statesAt } from "./band.js";
import { nearestTo, samples, standingAt, steps } from "./columns.js";

/** @typedef {import("./columns.js").Line} Line */

const MOST_SYMBOLS = 16;
const SYMBOL_HEIGHT = 24;
const MOST_READ = 3;
const MOST_MARKED = 150;
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });
/** @param {string} text */
const nothing = (text) => h("span.muted", text);

/** @param {Api.Channel} channel @param {Api.Chart} picture @returns {Lane} */
export function readingLane(channel, picture) {
  const { time, value, held, rate_per: unit } = channel;
  const line = (held ? steps : samples)(time, (row) => value[row] != null, picture);
  const values = line.rows.map((row) => value[row] ?? null);
  return {
    title: unit ? `${channel.name}, ${per(unit)}` : channel.name,
    ...(channel.symbols ? symbolRows : numberLine)(line, values, held),
    read(at, reach) {
      const row = held ? standingAt(line, at) : nearestTo(line, at, reach);
      if (row < 0) return nothing("no reading");
      const said = unit ? [h("b", quantity(Number(value[row]))), ` ${per(unit)}`] : h("b", exact(value[row]));
      return [said, nothing(` at ${clock(time[row])}`)];
    },
  };
}

/** A dot for each reading. @param {Line} line @param {boolean} held */
function dots(line, held) {
  const [colour, size] = [themed("reading"), held || line.real.length > 4 * MOST_MARKED ? 3 : 4];
  return { stroke: colour, paths: () => null, points: { show: true, size, width: 0, fill: colour } };
}

/** @param {Line} line @param {Api.Channel["value"]} values @param {boolean} held */
function numberLine(line, values, held) {
  const { paths, ...joined } = dots(line, held);
  /** @type {Plotted} */
  const plotted = {
    data: [line.x, /** @type {(number | null)[]} */ (values)],
    series: [held ? { ...joined, width: 1.25 } : { ...joined, paths }],
    marked: held && line.real.length > MOST_MARKED ? [] : line.real,
    label: (tick) => (Math.abs(tick) >= 1e6 ? SHORT.format(tick) : exact(Number(tick.toPrecision(7)))),
  };
  return { plotted, height: 96 };
}

/**
 * Each symbol has a row of its own, with room for the whole of its name.
 * @param {Line} line @param {Api.Channel["value"]} values @param {boolean} held
 */
function symbolRows(line, values, held) {
  const all = [...new Set(values.filter((each) => each != null).map(String))].sort(naturally);
  const rows = all.length > MOST_SYMBOLS ? [...all.slice(0, MOST_SYMBOLS - 1), "(others)"] : all;
  const heights = new Map(all.map((symbol, place) => [symbol, rows.length - Math.min(place, rows.length - 1) - 0.85]));
  const y = values.map((each) => (each == null ? null : (heights.get(String(each)) ?? null)));
  const stays = held ? rows.map((_, place) => y.map((each) => (each === place + 1 - 0.85 ? each : null))) : [];
  /** @type {Plotted} */
  const plotted = {
    data: [line.x, y, ...stays],
    series: [dots(line, held), ...stays.map(() => ({ stroke: themed("reading"), width: 3, points: { show: false } }))],
    marked: line.real,
    range: [0, Math.max(rows.length, 1)],
    ticks: () => [],
  };
  return { plotted, rows, height: Math.max(rows.length, 1) * SYMBOL_HEIGHT + 10 };
}

/**
 * Where a level matters, each state is a line that can be seen to cross it. Otherwise they are stacked.
 * @param {Api.Chart} picture @param {Api.About} about @returns {Lane}
 */
export function beliefLane(picture, about) {
  const { time, stale, probabilities } = picture.estimates;
  const line = steps(time, (row) => !stale[row], picture);
  /** @param {string} state */
  const place = (state) => (about.states.includes(state) ? about.states.indexOf(state) : about.states.length);
  const states = Object.keys(probabilities).sort((a, b) => place(a) - place(b));
  const level = about.decide_at ?? (typeof about.threshold === "number" ? about.threshold : null);
  // A state that the config did not have at the time has no probability.
  /** @param {string} state @param {number} row */
  const shareOf = (state, row) => probabilities[state][row] ?? 0;
  const columns = states.map((state) => line.rows.map((row) => (row < 0 ? null : shareOf(state, row))));
  const series = states.map((state) => {
    const colour = stateColour(about.states, state);
    return { points: { show: false }, ...(level ? { stroke: colour, width: 2 } : { fill: colour, width: 0 }) };
  });
  if (!level)
    for (let above = columns.length - 2; above >= 0; above--)
      columns[above] = columns[above].map((share, corner) =>
        share == null ? null : share + (columns[above + 1][corner] ?? 0),
      );
  const threshold = { stroke: themed("muted"), width: 1, dash: [5, 4], points: { show: false } };
  return {
    title: "Belief",
    note: level ? `${about.decide_at ? "decides at" : "threshold"} ${givenPercent(level)}` : undefined,
    height: 150,
    plotted: {
      data: [
        [...line.x, picture.to],
        ...columns.map((each) => [...each, null]),
        ...(level ? [[...line.x, 0].map(() => level)] : []),
      ],
      series: [...series, ...(level ? [threshold] : [])],
      range: level ? [-0.02, 1.02] : [0, 1],
      ticks: () => [0, 0.5, 1],
      label: givenPercent,
    },
    read(at) {
      const row = standingAt(line, at);
      if (row < 0) return nothing(NO_DATA);
      return states
        .toSorted((a, b) => shareOf(b, row) - shareOf(a, row))
        .filter((state, rank) => rank < MOST_READ && (rank === 0 || shareOf(state, row) >= 0.001))
        .map((state) => [" ", named(about.states, state), " ", h("b", percent(shareOf(state, row), level))]);
    },
  };
}

/** @param {string} title @param {Api.Timeline} timeline @param {string[]} states @returns {Lane} */
export function bandLane(title, timeline, states) {
  /** @param {[string, Api.Share]} found */
  const say = ([state, share]) => [" ", named(states, state), share < 1 && ` ${percent(share)}`];
  return { title, timeline, read: (at) => statesAt(timeline, at).slice(0, MOST_READ).map(say) };
}

/**
 * The demo's simulators give the times at which the truth changed.
 * @param {[Api.Seconds, string][]} changes @param {Span} period @returns {Api.Timeline}
 */
export function truthTimeline(changes, { from, to }) {
  const rows = changes
    .map(([start, state], row) => ({
      state,
      start: Math.max(start, from),
      end: Math.min(changes[row + 1]?.[0] ?? to, to),
    }))
    .filter((row) => row.start < row.end);
  const [start, end] = [rows.map((row) => row.start), rows.map((row) => row.end)];
  return { thinned: false, start, end, state: rows.map((row) => row.state) };
}
