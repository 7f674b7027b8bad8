// One entity. What it has decides its page: a map, states, or else only figures.

import { h, useOptional } from "../dom.js";
import { ago, exact, percent, words } from "../format.js";
import { resetButton } from "../operator.js";
import { aboutOf, empty, figures, heading, panel, table, waitingFor } from "../parts.js";
import { link } from "../route.js";
import { StatesPage } from "../states/page.js";
import { ui } from "../store.js";
import { useEffect } from "../vendor/hooks.js";

export function Entity({ view, query, setup }) {
  const about = aboutOf(setup, query.estimator);
  const target = { estimator: about.name, entity: view.entity };
  const title = [h("a", { href: link("entities", { estimator: about.name }) }, about.name), " / ", view.entity];
  const frame = (...tools) => heading(title, about.description, ...tools);
  const props = { view, query, setup, about, target, frame };
  if (about.map) return h(FromSearch, { part: "SearchPage", ...props });
  if (!view.estimate && !view.picture?.timeline)
    return [frame(), h("section.panel", empty("No readings yet", waitingFor(about.topics)))];
  return h(about.states.length ? StatesPage : PlainPage, props);
}

/** A `part` of the search's page. The map's library is fetched only where there is a search. */
export function FromSearch({ part, ...props }) {
  const [module, setModule] = useOptional();
  useEffect(() => {
    import("../search/page.js").then(setModule, () => setModule({}));
  }, []);
  if (module && !module[part]) return empty("The map could not be fetched", "Reload the page to try again.");
  return module && h(module[part], props);
}

function PlainPage({ view, target, frame }) {
  const { estimate, headline, detail, health } = view;
  const shown = (value) => (typeof value === "object" ? h("code", JSON.stringify(value)) : exact(value));
  const columns = [
    ["Field", ([key]) => words(key)],
    ["Value", ([, value]) => shown(value)],
  ];
  return [
    frame(ui.session && resetButton(target, "Its belief goes back to the prior.")),
    figures(
      ["Answer", headline.answer],
      [headline.label, percent(headline.probability)],
      ["Updated", ago(estimate.time, health.time)],
    ),
    panel("Estimate", null, table(columns, Object.entries({ ...estimate, ...detail }))),
  ];
}
