// How many of an estimator's entities are in each state, stale, learning or alerting. Each count leads to that list.

import { h } from "../dom.js";
import { count } from "../format.js";
import { named, noData } from "../parts.js";

const MOST_STATES = 12;
export const NO_FILTER = { state: null, stale: null, learning: null, alerts: null, page: null };

/**
 * `linkTo` makes an address from a filter. The count whose filter `query` has is marked, and clears it.
 * @param {string[]} states @param {Api.Summary} summary @param {(filter: Query) => string} linkTo @param {Query} query
 */
export function counts(states, summary, linkTo, query = {}) {
  /** @param {Child} label @param {number} number @param {Query} filter */
  const chip = (label, number, filter, tone = "") => {
    const chosen = Object.entries(filter).every(([key, value]) => query[key] === value);
    const attributes = { href: linkTo(chosen ? {} : filter), class: tone, "aria-current": chosen && "true" };
    return (number > 0 || chosen) && h("li", h("a.chip", attributes, label, " ", h("b", count(number))));
  };
  const fullest = new Set([...states].sort((a, b) => summary.states[b] - summary.states[a]).slice(0, MOST_STATES));
  return h(
    "ul.chips",
    states
      .filter((state) => fullest.has(state))
      .map((state) => chip(named(states, state), summary.states[state], { state, stale: "false" })),
    chip(noData(), summary.stale, { stale: "true" }, "warning"),
    chip("learning", summary.learning, { learning: "true" }),
    chip("with alerts", summary.alerts, { alerts: "true" }, "alarm"),
  );
}
