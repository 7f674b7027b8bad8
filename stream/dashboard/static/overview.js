// The first screen: the service's health, a live card for each estimator, and the list of entities.

import { discretePreview } from "./discrete.js";
import { h } from "./dom.js";
import { entityList } from "./entities.js";
import { count, plural } from "./format.js";
import { healthFigures, uptime } from "./health.js";
import { empty, heading, pager, waitingFor } from "./parts.js";
import { entityLink, link, refine } from "./route.js";
import { searchPreview } from "./search.js";

const PITCH = "Noisy messages in, calibrated beliefs out";
const DEMO = `Simulated sensors are publishing over MQTT. Each card shows what they say, what beliefstream
  makes of it, and the truth that it is never told.`;

export const overviewScreen = {
  source: "views/overview",
  title: () => "Overview",
  render(view, query) {
    const { health } = view;
    const summary = `${plural(view.estimators.length, "estimator")} on ${health.broker}, running for ${uptime(health)}.`;
    return [
      heading(health.demo ? PITCH : "Overview", h("p.muted", health.demo ? DEMO : summary)),
      healthFigures(health),
      h(
        "div.stack",
        h(
          "div.cards",
          view.cards.map((each) => card({ ...each, health })),
        ),
        pager(view.card_page, view.card_pages, (cards) => refine({ cards })),
      ),
      entityList(view, query),
    ];
  },
};

function card(view) {
  const { estimator, entity, estimate } = view;
  const all = link("entities", { estimator });
  const others = view.count > 1 && [" · ", h("a", { href: all }, `${count(view.count - 1)} more`)];
  return h(
    "article.panel.card",
    { "data-estimator": estimator },
    h("h2", h("a", { href: estimate ? entityLink(estimator, entity) : all }, view.description || estimator)),
    h("p.muted.small.about", view.kind, " · ", estimator, estimate && [" / ", entity], others),
    !estimate && empty("No readings yet", waitingFor(view.topics)),
    estimate && (view.kind === "search" ? searchPreview(view) : discretePreview(view)),
  );
}
