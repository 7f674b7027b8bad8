// A search: where it may be, what has been covered, and where to look next.

import { h, save, useOptional } from "../dom.js";
import { ago, count, distance, percent, smallPercent } from "../format.js";
import { download, resetButton } from "../operator.js";
import { button, empty, figures, menu, note, tag } from "../parts.js";
import { queryString } from "../route.js";
import { ui } from "../store.js";
import { useState } from "../vendor/hooks.js";
import { FORMS, SearchForm } from "./forms.js";
import { LAYER_NAMES, LAYERS } from "./layers.js";
import * as lists from "./lists.js";
import { SearchMap } from "./map.js";
import { notationSelect, placeOf } from "./places.js";

const RESET =
  "Every look, track, contact, clue and plan is dropped, and cannot be brought back. Areas and barriers are kept.";
const TOOLS = {
  contact: "Contact",
  clue: "Clue",
  searched: "Debrief",
  track: "Upload track",
  add_area: "Draw area",
  add_barrier: "Draw barrier",
  plan: "Plan",
};

export { SearchMap };

/** @param {EntityProps<Api.SearchView>} props */
export function SearchPage({ view, query, setup, target, frame }) {
  const { estimate, picture, truth, health } = view;
  /** @type {Optional<string>} */
  const [verb, setVerb] = useOptional();
  const [points, setPoints] = useState(/** @type {number[][]} */ ([]));
  /** @type {Optional<string[]>} */
  const [switched, setSwitched] = useOptional();
  if (!picture) return [frame(), h("section.panel", empty("Drawing the map…", "The search may be busy."))];

  const hidden = switched ?? (picture.areas_named || (picture.earth && !picture.moves) ? [] : ["areas"]);
  /** @param {string} name */
  const toggle = (name) =>
    setSwitched(hidden.includes(name) ? hidden.filter((each) => each !== name) : [...hidden, name]);
  /** @param {string | null} next */
  const begin = (next) => {
    setVerb(next);
    setPoints([]);
  };
  const close = () => begin(null);
  const picks = ui.session && verb && FORMS[verb].picks;
  /** @param {number[]} at */
  const onPick = (at) => setPoints(picks === "place" ? [at] : [...points, at]);
  const picking = picks ? { onPick, sketch: { points, closed: verb === "add_area" } } : {};
  const tools = Object.entries(TOOLS)
    .filter(([name]) => name !== "track" || (picture.earth && picture.sweepers.length))
    .map(([name, label]) => button(label, () => begin(name === verb ? null : name), { "aria-pressed": name === verb }));
  const now = health.time;
  return [
    frame(
      picture.earth && notationSelect(),
      downloads(picture, target, hidden),
      ui.session && estimate && resetButton(target, RESET),
    ),
    estimate ? standing(estimate, picture, now) : h("p.notice", "Nothing has been reported yet, so this is the prior."),
    h(
      "div.columns.search",
      h(
        "section.panel.map-panel",
        { "aria-label": "Map" },
        ui.session && h("div.tools", { role: "group", "aria-label": "Act" }, tools),
        h(SearchMap, { picture, truth, tiles: setup.tiles, box: query.box, hidden, ...picking }),
        key(picture, hidden, toggle),
      ),
      h(
        "div.stack.side",
        ui.session && verb && h(SearchForm, { key: verb, verb, target, picture, points, setPoints, close }),
        lists.leadsPanel(picture, target, now),
        estimate && lists.driftPanel(picture, estimate),
        lists.searchersPanel(picture, target, now),
        lists.successPanel(picture),
        lists.debriefsPanel(picture, target),
        lists.barriersPanel(picture, target),
      ),
      h("div.stack.below", lists.planPanel(picture), lists.areasPanel(picture, target), lists.logPanel(picture)),
    ),
  ];
}

/** @param {Api.SearchEstimate} estimate @param {Api.SearchMap} picture @param {Api.Seconds} now */
function standing(estimate, { layers, earth }, now) {
  const peak = layers.advice.find((each) => each.properties.peak);
  /** @param {Api.Point} feature */
  const place = (feature) => h("span.place", placeOf(feature, earth));
  /** @type {[string, Child][]} */
  const next = layers.advice.flatMap((each) =>
    each.properties.peak ? [] : [[`Best next look: ${each.properties.sensor}`, place(each)]],
  );
  return figures(
    ["Chance of a find so far", percent(estimate.success), !!estimate.found && tag("Found", "good")],
    ["Outside the grid", percent(estimate.outside)],
    ["Likeliest place", peak ? place(peak) : "Beyond the map"],
    ...next.slice(0, 2),
    ["Last change", ago(estimate.time, now), h("small.below", `${count(estimate.readings)} readings`)],
  );
}

/** @param {Api.SearchMap} picture @param {string[]} hidden @param {(layer: string) => void} toggle */
function key({ layers, heat, earth, ledger }, hidden, toggle) {
  /** @param {Api.LayerName} name */
  const layer = (name) =>
    layers[name].length > 0 &&
    h(
      "li",
      h(
        "label.tick",
        h("input", { type: "checkbox", checked: !hidden.includes(name), onChange: () => toggle(name) }),
        h(`i.sample.${name}`),
        LAYERS[name].title,
      ),
    );
  const side = distance(heat.cell, earth);
  const ticks = [0, heat.highest / 4, heat.highest].map((share, place) =>
    h("span", smallPercent(share), place === 2 && " or more"),
  );
  const unswept = layers.tracks.some((each) => each.properties.status !== "swept");
  return h(
    "div.map-key",
    h("div.ramp", h("span", `Probability in a square of ${side} by ${side}`), h("i"), h("div.row", ticks)),
    h(
      "div",
      h("ul.key", LAYER_NAMES.toReversed().map(layer)),
      unswept && note("A dashed track earned nothing. Point at it, or tap it, to see why."),
      ledger &&
        ledger.looks > layers.looks.length &&
        note(`The newest ${count(layers.looks.length)} of ${count(ledger.looks)} looks are drawn.`),
    ),
  );
}

/** @param {Api.SearchMap} picture @param {Api.Target} target @param {string[]} hidden */
function downloads({ layers, earth, plan }, target, hidden) {
  /** @param {string} label @param {string} name */
  const file = (label, name) =>
    button(label, () => download(`api/export${queryString({ ...target, file: name })}`, `${target.entity}-${name}`));
  function saveShown() {
    const shown = LAYER_NAMES.filter((layer) => !hidden.includes(layer));
    const features = shown.flatMap((layer) =>
      layers[layer].map((each) => ({ ...each, properties: { layer, ...Object(each.properties) } })),
    );
    save(new Blob([JSON.stringify({ type: "FeatureCollection", features })]), `${target.entity}-shown.geojson`);
  }
  return menu(
    "Download",
    file("Briefing to print", "briefing.html"),
    button("All that is on the map (GeoJSON)", saveShown),
    file("Picture (PNG)", "map.png"),
    earth && file("Map for Google Earth (KML)", "map.kml"),
    file("Areas (CSV)", "areas.csv"),
    plan && [earth && file("Plan for a GPS (GPX)", "plan.gpx"), file("Plan (CSV)", "plan.csv")],
  );
}
