// One entity's page. What is on it depends on the estimator's kind.

import { discretePage } from "./discrete.js";
import { h } from "./dom.js";
import { empty, heading, waitingFor } from "./parts.js";
import { link } from "./route.js";
import { searchPage } from "./search.js";

export const entityScreen = {
  source: "views/entity",
  title: (query) => `${query.estimator} / ${query.entity}`,
  render(view) {
    const { estimator, entity, kind, description } = view;
    const title = [h("a", { href: link("entities", { estimator }) }, estimator), h("span.muted", " / "), entity];
    const top = heading(title, h("p.muted", description ? `${kind} · ${description}` : kind));
    if (view.estimate) return [top, kind === "search" ? searchPage(view) : discretePage(view)];
    const why = "It has had no reading yet, or it has expired. It will appear here with its next one.";
    return [top, h("section.panel", empty("Nothing is known about this entity", why, waitingFor(view.topics)))];
  },
};
