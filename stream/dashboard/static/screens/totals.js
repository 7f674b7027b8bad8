// The time in each state, by period and by entity. The same rows can be downloaded.

import { useAnswer } from "../connection.js";
import { h, useKept } from "../dom.js";
import { duration, entities, moment, percent, plural, sentence } from "../format.js";
import { download } from "../operator.js";
import { button, empty, field, heading, named, note, panel, scrollingTable, select, shares } from "../parts.js";
import { entityLink, queryString, refine } from "../route.js";
import { useLayoutEffect, useMemo, useRef, useState } from "../vendor/hooks.js";

/** @typedef {{name: string, shift?: string, total: number, states: Map<string, [time: number, stays: number]>}} Sum */

/** @type {Record<string, number>} */
const DAYS_SHOWN = { hour: 1, shift: 3, day: 7, week: 56 };
const WEEKDAY = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short", timeZone: "UTC" });
const DAY_MS = 86400000;
const RENEWED_AFTER = 600;

/** @param {string} date @param {number} days */
const later = (date, days) => new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
const asDate = (text = "") => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text)) && text;

/** @param {ScreenProps<Api.FrameView>} props */
export function Totals({ view, query, setup }) {
  const choices = setup.estimators.filter((each) => each.states.length);
  const about = choices.find((each) => each.name === query.estimator) ?? choices[0];
  if (!about || !setup.history)
    return [
      heading("Totals"),
      h("section.panel", empty("There is nothing to total", "Totals need history, and an estimator with states.")),
    ];
  const periods = ["hour", ...(setup.shifts.length ? ["shift"] : []), "day", "week"];
  const by = periods.find((each) => each === query.by) ?? "day";
  const last = asDate(query.to) || view.today;
  const first = asDate(query.from) || later(last, 1 - DAYS_SHOWN[by]);
  const asked = { estimator: about.name, entity: query.entity, by, from: first, to: later(last, 1) };
  /** @param {string} label @param {string} key @param {string} value */
  const date = (label, key, value) => field(label, h(DateInput, { value, choose: (day) => refine({ [key]: day }) }));
  const file = `${about.name}-by-${by}-${first}-${last}.csv`;
  const save = () => download(`api/totals${queryString({ ...asked, format: "csv" })}`, file);
  const names = choices.map(({ name }) => name);
  return [
    heading(
      "Totals",
      `The time in each state${query.entity ? ` of ${query.entity}` : ""}. Days and shifts are those of ${setup.timezone}.`,
    ),
    h(
      "div.filters.panel",
      field(
        "Estimator",
        select("Estimator", about.name, names, (estimator) => refine({ estimator, entity: null })),
      ),
      field(
        "By",
        select("By", by, periods, (by) => refine({ by })),
      ),
      date("First day", "from", first),
      date("Last day", "to", last),
      query.entity && button("All entities", () => refine({ entity: null })),
      button("Download CSV", save, { class: "primary" }),
    ),
    h(Sums, { key: about.name, url: `api/totals${queryString(asked)}`, about, by, now: view.health.time }),
  ];
}

/**
 * It is left alone while somebody types in it, since each keystroke may make another date.
 * @param {{value: string, choose: (date: string) => void}} props
 */
function DateInput({ value, choose }) {
  /** @type {Kept<HTMLInputElement>} */
  const box = useKept();
  useLayoutEffect(() => {
    if (box.current && box.current !== document.activeElement) box.current.value = value;
  }, [value]);
  /** @param {EventOn<Event, HTMLInputElement>} event */
  const onChange = ({ currentTarget }) => currentTarget.value >= "2000" && choose(currentTarget.value);
  return h("input", { type: "date", ref: box, onChange });
}

/** @param {{url: string, about: Api.About, by: string, now: Api.Seconds}} props */
function Sums({ url, about, by, now }) {
  const [renewals, renew] = useState(0);
  const askedAt = useRef(now);
  useLayoutEffect(() => {
    askedAt.current = now;
  }, [url, renewals]);
  useLayoutEffect(() => {
    if (now - askedAt.current >= RENEWED_AFTER) renew(renewals + 1);
  }, [now]);
  const [order, setOrder] = useState("");
  /** @type {{answer?: Api.Totals, error?: string}} */
  const { answer, error } = useAnswer(url, renewals);
  const sums = useMemo(() => answer && added(answer.rows, about.states), [answer]);
  const again = button("Add up again", () => renew(renewals + 1));
  const age = `Added up at ${moment(useMemo(() => askedAt.current, [answer]))}.`;
  if (!sums)
    return h("section.panel", error ? empty("This cannot be shown", sentence(error), again) : empty("Adding up…"));
  if (!sums.periods.length) return h("section.panel", empty("There is no history in these days", age, again));
  const { states } = sums;
  /** @param {Sum} row @param {string} state */
  const cell = (row, state) => {
    const [time, stays] = row.states.get(state) ?? [0, 0];
    const title = `${plural(stays, "stay")} began`;
    return time > 0
      ? h("span", { title }, hours(time), h("small", ` ${time === row.total ? "100%" : percent(time / row.total)}`))
      : "–";
  };
  /** @param {Sum[]} rows @param {number} size @param {Column<Sum>} first */
  const list = (rows, size, first) => {
    /** @type {Column<Sum>} */
    const bar = [
      h("span.unseen", "Shares"),
      (row) => shares(about.states, states, (state) => timeIn(row, state)),
      ".bar",
    ];
    /** @type {Column<Sum>[]} */
    const amounts = states.map((state) => [named(about.states, state), (row) => cell(row, state), ".number"]);
    return scrollingTable([first, bar, ...amounts], rows, size);
  };
  const ordered = order ? [...sums.entities].sort((a, b) => timeIn(b, order) - timeIn(a, order)) : sums.entities;
  const orders = [["", "By name"], ...states.map((state) => [state, `Most time: ${state}`])];
  return [
    panel(
      `By ${by}`,
      `${entities(ordered.length)} together, the latest first.`,
      list(sums.periods, 24, ["Period", (row) => periodName(row, by)]),
      h("div.row", note(age), again),
    ),
    panel(
      "By entity",
      "Over all of these days.",
      h("div", select("Order", order, orders, setOrder)),
      list(ordered, 25, ["Entity", (row) => h("a", { href: entityLink(about.name, row.name) }, row.name)]),
    ),
  ];
}

/** @param {Sum} sum @param {string} state */
const timeIn = (sum, state) => sum.states.get(state)?.[0] ?? 0;

/** Totals are compared and added, so long ones stay in hours. @param {number} span */
const hours = (span) => (span < 48 * 3600 ? duration(span) : plural(span / 3600, "h", "h"));

/** A period's start comes in the config's zone, and is shown as it is written. @param {Sum} sum @param {string} by */
function periodName({ name, shift }, by) {
  const date = WEEKDAY.format(Date.parse(name.slice(0, 10)));
  if (by === "day" || by === "week") return date;
  return [`${date} ${name.slice(11, 16)} `, h("small", shift ?? `UTC${name.slice(19)}`)];
}

/** @param {Api.TotalsRow[]} rows @param {string[]} known */
function added(rows, known) {
  const seen = new Set(rows.map((row) => row[3]));
  /** @param {1 | 2} column */
  function sumsBy(column) {
    /** @type {Map<string, Sum>} */
    const sums = new Map();
    for (const row of rows) {
      const [, , , state, time, stays, shift] = row;
      const name = row[column];
      const sum = sums.get(name) ?? { name, shift, total: 0, states: new Map() };
      const [timeBefore, staysBefore] = sum.states.get(state) ?? [0, 0];
      sum.states.set(state, [timeBefore + time, staysBefore + stays]);
      sum.total += time;
      sums.set(name, sum);
    }
    return [...sums.values()];
  }
  return {
    states: [...new Set([...known.filter((state) => seen.has(state)), ...seen])],
    periods: sumsBy(2).sort((a, b) => Date.parse(b.name) - Date.parse(a.name)),
    entities: sumsBy(1),
  };
}
