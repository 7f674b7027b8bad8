// How each layer of a search is drawn, and what it says of itself. Leaflet takes strings as markup, so it gets none.

import { contextOf } from "../dom.js";
import { between, capitalised, distance, moment, percent, sentence, smallPercent, velocity, words } from "../format.js";
import { themed } from "../theme.js";
import L from "../vendor/leaflet.js";
import { placeOf } from "./places.js";

/**
 * @typedef {L.Layer | Nothing | (L.Layer | Nothing)[]} Drawn
 * @typedef {{map: L.Map, canvas: L.Renderer, earth: boolean, small: boolean}} Context
 */

/** @type {Record<string, number>} */
const HEIGHTS = { lead: 2000, searcher: 1000, "area-name": -1000 };
const LEAST_LABELLED = 56;
const LEAD_NAMES = {
  open: "Open contact",
  confirmed: "Find",
  dismissed: "Dismissed contact",
  clue: "Clue",
  ruled_out: "Ruled-out clue",
};
const LEAD_SIGNS = { open: "?", confirmed: "✓", dismissed: "×", clue: "!", ruled_out: "×" };

/** @param {Api.Lead} lead */
export const leadName = ({ status, id }) => `${LEAD_NAMES[status]} ${id}`;
/** @param {Api.Track} part */
export const whyNothing = ({ reason, status }) => reason ?? words(status);
/** @param {string[]} sensors */
export const keptOut = (sensors) => sensors.join(", ") || "everybody";
/** @param {number[]} at */
export const latLng = ([x, y]) => L.latLng(y, x);

/**
 * The pointer's readout shows an element's `data-about`.
 * @template {L.Path | L.Marker} Layer @param {Layer} layer @param {string} text @returns {Layer}
 */
const saying = (layer, text) => {
  layer.on("add", () => layer.getElement()?.setAttribute("data-about", text));
  return layer;
};

/** @param {string} className */
function element(className, text = "") {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

/** @param {L.LatLng} at @param {string} kind */
export function pin(at, kind, { sign = "", name = "", about = "", turn = 0 } = {}) {
  const html = element(`pin ${kind}`);
  const shape = html.appendChild(element("sign", sign));
  shape.style.rotate = `${turn}deg`;
  if (name) html.append(element("label", name));
  const icon = L.divIcon({ html, className: "", iconSize: [0, 0] });
  return saying(
    L.marker(at, {
      icon,
      zIndexOffset: HEIGHTS[kind.split(" ")[0]] ?? 0,
      keyboard: false,
      interactive: Boolean(about),
    }),
    about,
  );
}

/** @param {Api.Shape<unknown>} feature @param {string} className */
const shape = (feature, className, more = {}) =>
  /** @type {L.Polyline} */ (
    L.GeoJSON.geometryToLayer(
      /** @type {GeoJSON.Feature} */ (feature),
      /** @type {L.GeoJSONOptions} */ ({ className, interactive: false, ...more }),
    )
  );

/**
 * A thin line is hard to point at, so a wide and unseen one lies along it.
 * @param {Api.Shape<unknown>} feature @param {string} className @param {string} about
 */
const line = (feature, className, about) => [
  shape(feature, className),
  saying(shape(feature, "reach", { interactive: true }), about),
];

/** @param {Api.Point} feature */
const at = (feature) => latLng(feature.geometry.coordinates);

/**
 * From the lowest to the highest. `draw(feature, context)` gives Leaflet layers. Those that are `byZoom` are drawn
 * again at each zoom.
 * @type {{[Name in Api.LayerName]: {
 *   title: string, byZoom?: boolean, draw: (feature: Api.Features[Name], context: Context) => Drawn}}}
 */
export const LAYERS = {
  coast: { title: "Coast", draw: (feature) => shape(feature, "coast") },
  areas: {
    title: "Areas",
    byZoom: true,
    draw(feature, { map }) {
      const { area, poa, pod } = feature.properties;
      const outline = shape(feature, "area", { interactive: true });
      const box = outline.getBounds();
      const roomy = map.project(box.getNorthEast()).x - map.project(box.getSouthWest()).x >= LEAST_LABELLED;
      const about = `Area ${area}: ${percent(poa)} that it is here (POA), ${percent(pod)} searched (POD)`;
      return [saying(outline, about), roomy && pin(box.getCenter(), "area-name", { name: `${area}\n${percent(poa)}` })];
    },
  },
  regions: {
    title: "50, 75 and 95% regions",
    draw: (feature) =>
      line(feature, "region", `The smallest region that holds ${percent(feature.properties.probability)}`),
  },
  barriers: {
    title: "Barriers",
    draw(feature) {
      const { name, sensors } = feature.properties;
      return saying(shape(feature, "barrier", { interactive: true }), `Barrier ${name} keeps out ${keptOut(sensors)}`);
    },
  },
  looks: {
    title: "Looks",
    draw(feature, { canvas }) {
      const { radius, cells } = feature.properties;
      const style = {
        renderer: canvas,
        interactive: false,
        color: themed("track"),
        weight: 1,
        opacity: 0.35,
        fillOpacity: 0.03,
      };
      const dot = L.circleMarker(at(feature), { ...style, radius: 2, weight: 0, fillOpacity: 0.9 });
      return [radius != null && cells == null && L.circle(at(feature), { ...style, radius }), dot];
    },
  },
  drift: {
    title: "Drift",
    draw(feature, { earth }) {
      const part = feature.properties;
      if ("length" in part)
        return line(feature, "drift", `The middle of the belief has drifted ${distance(part.length, earth)}`);
      const point = /** @type {Api.Point} */ (feature);
      if ("cause" in part) {
        const about = `${capitalised(part.cause)}: ${velocity(part.speed, part.towards, earth)}`;
        return pin(at(point), part.cause, { sign: "↑", turn: part.towards, about });
      }
      const [first, last = first] = part.since;
      const about = `The drift began at ${placeOf(point, earth)}, ${first === last ? moment(first) : between(first, last)}`;
      return pin(at(point), "origin", { name: part.origin ? `Origin: ${part.origin}` : "Origin", about });
    },
  },
  suggested: {
    title: "Suggested cells",
    draw(feature, { canvas }) {
      return L.circleMarker(at(feature), {
        renderer: canvas,
        interactive: false,
        radius: 2.5,
        weight: 0,
        color: themed("route"),
        fillOpacity: 0.9,
      });
    },
  },
  routes: {
    title: "Plan",
    draw(feature, { earth }) {
      const { searcher, length, success } = feature.properties;
      const area = "area" in feature.properties && feature.properties.area;
      const about = `Planned for ${searcher}: ${area ? `area ${area}, ` : ""}${distance(length, earth)}, with a ${percent(success)} chance of a find`;
      const drawn = area
        ? [saying(shape(feature, "task", { interactive: true }), about)]
        : [shape(feature, "casing"), ...line(feature, "route", about)];
      const points = /** @type {L.LatLng[]} */ (drawn[0].getLatLngs());
      const middle = area ? drawn[0].getBounds().getCenter() : points[points.length >> 1];
      return [...drawn, pin(middle, "planned", { name: searcher })];
    },
  },
  tracks: {
    title: "Tracks",
    draw(feature, { earth }) {
      const { searcher, sensor, status, start, end, length, width } = feature.properties;
      const whose = `${searcher} (${sensor}), ${between(start, end)}`;
      if (status === "swept")
        return line(feature, "swept", `${whose}: swept ${distance(length, earth)}, ${distance(width, earth)} wide`);
      return line(feature, "unswept", `${whose}: this earned nothing. ${sentence(whyNothing(feature.properties))}`);
    },
  },
  advice: {
    title: "Best places",
    draw(feature, { earth }) {
      const place = feature.properties;
      const { peak } = place;
      const about = place.peak
        ? `The likeliest cell, with ${smallPercent(place.probability)}`
        : `The best next look for ${place.sensor}, worth ${smallPercent(place.value)}`;
      return pin(at(feature), peak ? "peak" : "next", {
        sign: peak ? "+" : "",
        about: `${about}: ${placeOf(feature, earth)}`,
      });
    },
  },
  leads: {
    title: "Contacts and clues",
    draw(feature, { earth }) {
      const { status, id, note, error } = feature.properties;
      const about = `${leadName(feature.properties)} at ${placeOf(feature, earth)}${note ? `: ${note}` : ""}`;
      const ring =
        error > 0 &&
        LEAD_SIGNS[status] !== "×" &&
        L.circle(at(feature), { radius: error, className: "error", interactive: false });
      return [ring, pin(at(feature), `lead ${status}`, { sign: LEAD_SIGNS[status], name: String(id), about })];
    },
  },
  searchers: {
    title: "Searchers",
    draw(feature, { earth, small }) {
      const { searcher, sensor, time } = feature.properties;
      const about = `${searcher} (${sensor}) at ${placeOf(feature, earth)}, ${moment(time)}`;
      return pin(at(feature), "searcher", { name: small ? "" : searcher || sensor, about });
    },
  },
};

export const LAYER_NAMES = /** @type {Api.LayerName[]} */ (Object.keys(LAYERS));

/** @template {Api.LayerName} Name @param {Name} name @param {Api.Features[Name][]} features @param {Context} context */
export const drawLayer = (name, features, context) => features.flatMap((each) => LAYERS[name].draw(each, context));

/** The belief's shades in the theme's colours, as an image. @param {Api.Heat} heat */
export function heatImage({ shades, shape: [height, width] }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 1 });
  const context = contextOf(canvas, { willReadFrequently: true });
  const ramp = context.createLinearGradient(0, 0, 256, 0);
  ramp.addColorStop(0.02, `${themed("heat-0")}00`);
  for (const step of [0, 1, 2, 3, 4]) ramp.addColorStop(0.12 + 0.22 * step, themed(`heat-${step}`));
  context.fillStyle = ramp;
  context.fillRect(0, 0, 256, 1);
  const palette = new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer);
  const [bytes, pixels] = [atob(shades), new Uint32Array(width * height)];
  for (let pixel = 0; pixel < pixels.length; pixel++) pixels[pixel] = palette[bytes.charCodeAt(pixel)];
  Object.assign(canvas, { width, height });
  context.putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width, height), 0, 0);
  return canvas.toDataURL();
}
