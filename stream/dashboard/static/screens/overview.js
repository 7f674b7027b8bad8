// The first screen: the service's health, open alerts, and a card that sums up each estimator.

import { h } from "../dom.js";
import { elapsed, entities, plural } from "../format.js";
import { healthFigures } from "../health.js";
import { aboutOf, empty, heading, note, pager, panel, shares, tag, waitingFor } from "../parts.js";
import { entityLink, link, refine } from "../route.js";
import { Band } from "../states/band.js";
import { Chart, isChart } from "../states/chart.js";
import { truthTimeline } from "../states/lanes.js";
import { spanOf } from "../states/period.js";
import { NO_DATA } from "../theme.js";
import { alertTable } from "./alerts.js";
import { counts } from "./counts.js";
import { WithSearch } from "./entity.js";
import { answer, flags, stay, timeLeft } from "./standing.js";

const FEW = 4;
const PITCH = "Noisy messages in, calibrated beliefs out";
const DEMO = `Simulated sensors are publishing over MQTT. Each card shows what beliefstream makes of them, and under
  it the truth that it is never told. Open one to see why, and to act on it.`;

/** @param {object | null} picture @returns {picture is Api.MapPreview} */
const isMap = (picture) => picture != null && "heat" in picture;

/** @param {ScreenProps<Api.OverviewView>} props */
export function Overview({ view, setup }) {
  const { health, alerts } = view;
  const running = `${plural(view.total, "estimator")} on ${health.broker}, running for ${elapsed(health.started, health.time)}.`;
  const cards = view.cards.map((each) => card(aboutOf(setup, each.estimator), each, view));
  const all =
    alerts &&
    alerts.total > alerts.alerts.length &&
    h("a", { href: link("alerts") }, `All ${plural(alerts.total, "alert")}`);
  return [
    setup.demo ? heading(PITCH, DEMO) : heading("Overview", running),
    healthFigures(health),
    h("div.cards", cards),
    pager(view.page, view.pages, (page) => refine({ page })),
    alerts && alerts.total > 0 && panel("Open alerts", null, alertTable(alerts.alerts, health.time), all),
  ];
}

/** @param {Api.About} about @param {Api.Card} summary @param {Api.OverviewView} view */
function card(about, summary, view) {
  const { estimator, entity = "", estimate, total } = summary;
  const picture = view[`picture/${estimator}`];
  const href = estimate ? entityLink(estimator, entity) : link("entities", { estimator });
  const now = view.health.time;
  // A search can be planned on its prior, before anybody has reported.
  const begin = about.map && about.entity && h("a", { href: entityLink(estimator, about.entity) }, "Open its map");
  return h(
    "article.panel.card",
    { key: estimator, "data-estimator": estimator },
    h("h2", h("a", { href }, about.description || estimator)),
    note(estimator, " · ", estimate ? entity : h("a", { href }, entities(total))),
    !total && empty("No readings yet", waitingFor(about.topics), begin),
    estimate && single(about, { ...summary, estimate }, picture, view, href),
    total > 1 && fleet(about, summary, /** @type {Partial<Api.Rows> | null} */ (picture), now),
  );
}

/**
 * @param {Api.About} about
 * @param {Api.Card & {estimate: Api.Estimate}} summary
 * @param {object | null} picture
 * @param {Api.View} view
 * @param {string} href
 */
function single(about, summary, picture, { health, setup }, href) {
  const now = health.time;
  const { estimate, truth, headline, alerts } = summary;
  const left = timeLeft(estimate, now);
  const time = left ? left.brief : estimate.since && !estimate.stale && `for ${stay(estimate, now)}`;
  const drawn = isMap(picture)
    ? h(WithSearch, { show: ({ SearchMap }) => h(SearchMap, { picture, truth, tiles: setup.tiles, small: true }) })
    : isChart(picture) && h(Chart, { picture, about, truth, compact: true });
  return [
    h(
      "div.row",
      h("p.answer", answer(about, { ...estimate, headline })),
      h("div.tags", flags({ ...estimate, alerts }), time && tag(time), truth?.state && tag(`truly ${truth.state}`)),
    ),
    drawn && h("a.preview", { href, tabindex: -1, "aria-hidden": "true" }, drawn),
  ];
}

/**
 * @param {Api.About} about @param {Api.Card} summary @param {Partial<Api.Rows> | null} picture @param {Api.Seconds} now
 */
function fleet(about, summary, picture, now) {
  const { states } = about;
  const { estimator } = summary;
  const rows = picture?.entities ?? [];
  const span = picture && spanOf(picture);
  /** @param {Api.Row} row */
  const line = (row) => {
    const left = timeLeft(row, now);
    return h(
      "li",
      { key: row.entity },
      h("a.name", { href: entityLink(estimator, row.entity) }, row.entity),
      h("span.said", answer(about, row), flags(row), row.truth?.state && tag(`truly ${row.truth.state}`)),
      h("span.muted.small", left ? left.brief : stay(row, now)),
      span &&
        row.timeline &&
        states.length > 0 &&
        h(Band, { timeline: row.timeline, states, ...span, height: summary.total > FEW ? 10 : 56 / rows.length }),
      span &&
        row.truth?.history &&
        h(Band, { timeline: truthTimeline(row.truth.history, span), states, ...span, height: 4 }),
    );
  };
  return [
    states.length > 0 &&
      summary.total > FEW &&
      shares(states, [...states, NO_DATA], (state) => (state === NO_DATA ? summary.stale : summary.states[state])),
    counts(states, summary, (filter) => link("entities", { estimator, ...filter })),
    rows.length > 0 && rows.length < summary.total && h("h3", "Latest changes"),
    h("ul.members", rows.map(line)),
  ];
}
