// One entity. What it has decides its page: a map, states, or else only figures.

import { h, useOptional } from "../dom.js";
import { ago, exact, percent, words } from "../format.js";
import { resetButton } from "../operator.js";
import { aboutOf, empty, figures, heading, panel, table, waitingFor } from "../parts.js";
import { link } from "../route.js";
import { isChart } from "../states/chart.js";
import { StatesPage } from "../states/page.js";
import { ui } from "../store.js";
import { useEffect } from "../vendor/hooks.js";

/** @param {ScreenProps<Api.EntityView>} props */
export function Entity({ view, query, setup }) {
  const about = aboutOf(setup, query.estimator);
  const target = { estimator: about.name, entity: view.entity };
  const title = [h("a", { href: link("entities", { estimator: about.name }) }, about.name), " / ", view.entity];
  /** @param {...Child} tools */
  const frame = (...tools) => heading(title, about.description, ...tools);
  const props = { view, query, setup, about, target, frame };
  if (about.map)
    return h(WithSearch, {
      show: ({ SearchPage }) => h(SearchPage, { ...props, view: /** @type {Api.SearchView} */ (view) }),
    });
  if (!view.estimate && !isChart(view.picture))
    return [frame(), h("section.panel", empty("No readings yet", waitingFor(about.topics)))];
  return about.states.length
    ? h(StatesPage, { ...props, view: /** @type {Api.StatesView} */ (view) })
    : h(PlainPage, props);
}

/** @typedef {typeof import("../search/page.js")} SearchModule */

/** The map's library is fetched only where there is a search. @param {{show: (module: SearchModule) => Child}} props */
export function WithSearch({ show }) {
  /** @type {Optional<SearchModule | "failed">} */
  const [module, setModule] = useOptional();
  useEffect(() => {
    import("../search/page.js").then(setModule, () => setModule("failed"));
  }, []);
  if (module === "failed") return empty("The map could not be fetched", "Reload the page to try again.");
  return module && show(module);
}

/** @param {EntityProps<Api.EntityView>} props */
function PlainPage({ view, target, frame }) {
  const { estimate, headline, detail, health } = view;
  /** @param {unknown} value */
  const shown = (value) => (typeof value === "object" ? h("code", JSON.stringify(value)) : exact(value));
  /** @type {Column<[string, unknown]>[]} */
  const columns = [
    ["Field", ([key]) => words(key)],
    ["Value", ([, value]) => shown(value)],
  ];
  return [
    frame(ui.session && resetButton(target, "Its belief goes back to the prior.")),
    figures(
      headline && ["Answer", headline.answer],
      headline && [headline.label, percent(headline.probability)],
      estimate && ["Updated", ago(estimate.time, health.time)],
    ),
    panel("Estimate", null, table(columns, Object.entries({ ...estimate, ...detail }))),
  ];
}
