// An entity's estimate in a few words, as lists and cards give it.

import { h } from "../dom.js";
import { duration, elapsed, percent, seconds } from "../format.js";
import { INPUT_TROUBLES, named, noData, tag } from "../parts.js";

/**
 * A cycle or a threshold may hold a state that is no longer the likeliest, and "running 0%" would look like a fault.
 * @param {Api.About} about @param {Api.Brief} row
 */
export const lagging = ({ states }, { probability = 1 }) => probability < 0.5 / states.length && tag("may be changing");

/**
 * A stale entity's state is not known, so the last one is only mentioned.
 * @param {Api.About} about @param {Api.Brief} row
 */
export function answer(about, row) {
  if (row.state != null && row.stale) return noData(row.state);
  if (row.state != null)
    return [
      named(about.states, row.state),
      h("small", ` ${percent(row.probability ?? 0, about.decide_at)}`),
      lagging(about, row),
    ];
  if (about.map) return [percent(row.success ?? 0), h("small", row.found ? " found" : " chance of a find so far")];
  return [row.headline?.answer, h("small", ` ${percent(row.headline?.probability ?? 0)}`)];
}

/** @param {Api.Brief} row */
export const flags = (row) => [
  !!row.alerts && tag(row.alerts > 1 ? `${row.alerts} alerts` : "alert", "alarm"),
  row.decision != null && row.decision === row.state && !row.stale && tag("decided"),
  row.learning && tag("learning"),
  ...INPUT_TROUBLES.map((status) => row[status] && tag(status, "warning")),
];

/** How long it has been in its state, or without data. @param {Api.Brief} row @param {Api.Seconds} now */
export function stay(row, now) {
  const since = row.stale ? row.stale_since : row.since;
  return since == null ? "" : elapsed(since, now);
}

/** `remaining` counts from the estimate's own time. @param {Api.Brief} row @param {Api.Seconds} now */
export function timeLeft({ remaining, time, stale }, now) {
  if (!remaining || !time || stale) return null;
  /** @param {number} span */
  const left = (span) => Math.max(0, Math.round(span - (now - seconds(time))));
  const [median, low] = [left(remaining.median), duration(left(remaining.low))];
  return {
    median: median ? duration(median) : "Due to end",
    brief: median ? `${duration(median)} left` : "due to end",
    end: now + median,
    range: remaining.high == null ? `${low} or more` : `${low} to ${duration(left(remaining.high))}`,
  };
}
