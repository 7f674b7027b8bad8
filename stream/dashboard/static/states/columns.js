// History's columns as a chart needs them: a value is drawn for as long as it stood, and no longer.

/** @typedef {{x: number[], rows: number[], real: number[]}} Line */

/** The last row whose time is at or before this one, or -1. @param {number[]} times @param {number} time */
export function lastUpTo(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/**
 * The corners of a line of steps: `x`, and for each the row that it shows, or -1 where the line breaks.
 * A row stands until the next, the period's end, or the start of a gap. `real` lists the corners that are rows.
 * @param {number[]} times @param {(row: number) => boolean} known
 * @param {{from: number, to: number, gaps: [number, number][]}} period
 */
export function steps(times, known, { from, to, gaps }) {
  const [x, rows, real] = /** @type {number[][]} */ ([[from], [-1], []]);
  /** @param {number} time @param {number} row */
  const add = (time, row) => {
    x.push(Math.max(from, Math.min(time, to)));
    rows.push(row);
  };
  let gap = 0;
  for (const [row, time] of times.entries()) {
    if (!known(row)) continue;
    const next = times[row + 1] ?? to;
    while (gap < gaps.length && gaps[gap][0] < time) gap++;
    const end = Math.min(next, gaps[gap]?.[0] ?? next);
    if (end < from) continue;
    if (time >= from) real.push(x.length);
    add(time, row);
    add(end, row);
    if (end < next || (row + 1 < times.length && !known(row + 1))) add(end, -1);
  }
  return { x, rows, real };
}

/**
 * The same for separate samples, which stand for no time.
 * @param {number[]} times @param {(row: number) => boolean} known @param {Span} period
 */
export function samples(times, known, { from, to }) {
  const rows = [...times.keys()].filter((row) => known(row) && times[row] >= from && times[row] <= to);
  return { x: [from, ...rows.map((row) => times[row])], rows: [-1, ...rows], real: rows.map((_, place) => place + 1) };
}

/** The row that a line of steps shows at a time, or -1. @param {Line} line @param {number} time */
export const standingAt = ({ x, rows }, time) => rows[lastUpTo(x, time)] ?? -1;

/**
 * The sample nearest to a time, or -1 if none is within `reach`.
 * @param {Line} line @param {number} time @param {number} reach
 */
export function nearestTo({ x, rows }, time, reach) {
  const before = lastUpTo(x, time);
  const [corner] = [before, before + 1]
    .filter((each) => rows[each] >= 0 && Math.abs(x[each] - time) <= reach)
    .sort((a, b) => Math.abs(x[a] - time) - Math.abs(x[b] - time));
  return rows[corner] ?? -1;
}
