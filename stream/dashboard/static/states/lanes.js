// The lanes of an entity's chart. Each has a title, what it draws, and `read(time, reach)` for the cursor.

import { h } from "../dom.js";
import { clock, exact, givenPercent, naturally, per, percent, quantity } from "../format.js";
import { named } from "../parts.js";
import { NO_DATA, stateColour, themed } from "../theme.js";
import { statesAt } from "./band.js";
import { nearestTo, samples, standingAt, steps } from "./columns.js";

const MOST_SYMBOLS = 16;
const SYMBOL_HEIGHT = 24;
const MOST_READ = 3;
const MOST_MARKED = 150;
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });
const nothing = (text) => h("span.muted", text);

export function readingLane(channel, picture) {
  const { time, value, held, rate_per: unit } = channel;
  const known = (row) => value[row] != null;
  const line = held ? steps(time, known, picture) : samples(time, known, picture);
  const colour = themed("reading");
  const size = held || line.real.length > 4 * MOST_MARKED ? 3 : 4;
  const points = { show: true, size, width: 0, fill: colour, filter: (plot) => plot.marked ?? [] };
  const drawn = held && !channel.symbols ? { stroke: colour, width: 1.25 } : { stroke: colour, paths: () => null };
  const lane = {
    title: unit ? `${channel.name}, ${per(unit)}` : channel.name,
    height: 96,
    data: [line.x, line.rows.map((row) => value[row] ?? null)],
    series: [{ ...drawn, points }],
    marked: held && !channel.symbols && line.real.length > MOST_MARKED ? [] : line.real,
    label: (tick) => (Math.abs(tick) >= 1e6 ? SHORT.format(tick) : exact(Number(tick.toPrecision(7)))),
    read(at, reach) {
      const row = held ? standingAt(line, at) : nearestTo(line, at, reach);
      if (row < 0) return nothing("no reading");
      return [
        h("b", (unit ? quantity : exact)(value[row])),
        unit && ` ${per(unit)}`,
        nothing(` at ${clock(time[row])}`),
      ];
    },
  };
  return channel.symbols ? { ...lane, ...symbolRows(lane, held, colour) } : lane;
}

/** Each symbol has a row of its own, with room for the whole of its name. */
function symbolRows({ data, series }, held, colour) {
  const [x, values] = data;
  const all = [...new Set(values.filter((each) => each != null).map(String))].sort(naturally);
  const rows = all.length > MOST_SYMBOLS ? [...all.slice(0, MOST_SYMBOLS - 1), "(others)"] : all;
  const heights = new Map(all.map((symbol, place) => [symbol, rows.length - Math.min(place, rows.length - 1) - 0.85]));
  const y = values.map((each) => (each == null ? null : heights.get(String(each))));
  const stays = held ? rows.map((_, place) => y.map((each) => (each === place + 1 - 0.85 ? each : null))) : [];
  return {
    rows,
    height: Math.max(rows.length, 1) * SYMBOL_HEIGHT + 10,
    data: [x, y, ...stays],
    series: [...series, ...stays.map(() => ({ stroke: colour, width: 3, points: { show: false } }))],
    range: [0, Math.max(rows.length, 1)],
    ticks: () => [],
  };
}

/** Where a level matters, each state is a line that can be seen to cross it. Otherwise they are stacked. */
export function beliefLane(picture, about) {
  const { time, stale, probabilities } = picture.estimates;
  const line = steps(time, (row) => !stale[row], picture);
  const place = (state) => (about.states.includes(state) ? about.states.indexOf(state) : about.states.length);
  const states = Object.keys(probabilities).sort((a, b) => place(a) - place(b));
  const level = about.decide_at ?? (typeof about.threshold === "number" ? about.threshold : null);
  const columns = states.map((state) => line.rows.map((row) => probabilities[state][row] ?? null));
  const style = (state) => {
    const colour = stateColour(about.states, state);
    return { points: { show: false }, ...(level ? { stroke: colour, width: 2 } : { fill: colour, width: 0 }) };
  };
  if (!level)
    for (let above = columns.length - 2; above >= 0; above--)
      columns[above] = columns[above].map((share, corner) =>
        share == null ? null : share + columns[above + 1][corner],
      );
  const threshold = { stroke: themed("muted"), width: 1, dash: [5, 4], points: { show: false } };
  return {
    title: "Belief",
    note: level && `${about.decide_at ? "decides at" : "threshold"} ${givenPercent(level)}`,
    height: 150,
    data: [
      [...line.x, picture.to],
      ...columns.map((each) => [...each, null]),
      ...(level ? [[...line.x, 0].map(() => level)] : []),
    ],
    series: [...states.map(style), ...(level ? [threshold] : [])],
    range: level ? [-0.02, 1.02] : [0, 1],
    ticks: () => [0, 0.5, 1],
    label: givenPercent,
    read(at) {
      const row = standingAt(line, at);
      if (row < 0) return nothing(NO_DATA);
      const likely = states.map((state) => [state, probabilities[state][row]]).sort((a, b) => b[1] - a[1]);
      const shown = likely.filter(([, share], rank) => rank < MOST_READ && (rank === 0 || share >= 0.001));
      return shown.map(([state, share]) => [" ", named(about.states, state), " ", h("b", percent(share, level))]);
    },
  };
}

export function bandLane(title, timeline, states) {
  const say = ([state, share]) => [" ", named(states, state), share < 1 && ` ${percent(share)}`];
  return { title, timeline, read: (at) => statesAt(timeline, at).slice(0, MOST_READ).map(say) };
}

/** The demo's simulators give the times at which the truth changed. */
export function truthTimeline(changes, { from, to }) {
  const rows = changes.map(([start, state], row) => [
    Math.max(start, from),
    Math.min(changes[row + 1]?.[0] ?? to, to),
    state,
  ]);
  const [start, end, state] = [0, 1, 2].map((column) =>
    rows.filter((row) => row[0] < row[1]).map((row) => row[column]),
  );
  return { start, end, state };
}
