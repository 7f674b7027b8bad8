// The Leaflet map of a search. It follows the belief until somebody moves it, and then the address keeps its place.

import { allIn, h, useKept, useOptional, useWidth } from "../dom.js";
import { separate } from "../labels.js";
import { button } from "../parts.js";
import { refine } from "../route.js";
import { ui } from "../store.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import L from "../vendor/leaflet.js";
import { drawLayer, heatImage, LAYER_NAMES, LAYERS, latLng, pin } from "./layers.js";
import { useWritten } from "./places.js";

/**
 * @typedef {{at: number[], about?: string}} Pointed
 *
 * @typedef {object} Own What outlasts redrawing.
 * @property {L.Map} map
 * @property {L.Renderer} canvas
 * @property {Map<string, {version: string, group: L.LayerGroup}>} drawn
 * @property {L.ImageOverlay} [heat]
 * @property {string | null} box What the map shows, as the address has it.
 * @property {L.LatLngBounds | null} [focus] What it shows while it follows the belief.
 * @property {number} [width]
 * @property {boolean} placing Whether the page is moving it, and not a person.
 */

const STILL = {
  zoomControl: false,
  dragging: false,
  touchZoom: false,
  scrollWheelZoom: false,
  doubleClickZoom: false,
  boxZoom: false,
  keyboard: false,
};
/** Pins whose names come first where there is little room. */
const LABELLED = ["lead", "searcher", "planned", "origin", "area-name"];
/** Beside it, above, below, and then a line further off. @param {DOMRect} label */
const aroundItsPin = ({ width, height }) => [
  [0, 0],
  ...[-1, 1, -2, 2].map((lines) => [-width / 2 - 11, lines * (height + 1)]),
];
const KEYS = "Arrows pan, + and - zoom, 0 follows the belief, and Enter picks the place in the middle.";
/** @param {Api.Box} box */
const boundsOf = ([west, south, east, north]) => L.latLngBounds([south, west], [north, east]);
/** @param {L.Map} map */
const boxOf = (map) =>
  map
    .getBounds()
    .toBBoxString()
    .split(",")
    .map((edge) => Number(Number(edge).toFixed(6)))
    .join();

/** On a plane, Leaflet's scale would call its units metres. */
const PlainScale = L.Control.Scale.extend({
  /** @param {HTMLElement} scale @param {string} text @param {number} ratio */
  _updateScale(scale, text, ratio) {
    Object(L.Control.Scale.prototype)._updateScale.call(
      this,
      scale,
      text.replace(" km", ",000").replace(" m", ""),
      ratio,
    );
  },
});

/**
 * @param {object} props
 * @param {Api.MapPreview} props.picture
 * @param {Api.Truth | null} [props.truth]
 * @param {Api.Setup["tiles"]} props.tiles
 * @param {string} [props.box]
 * @param {string[]} [props.hidden]
 * @param {{points: number[][], closed: boolean}} [props.sketch] What a form has picked so far.
 * @param {(at: number[]) => void} [props.onPick] Gives the form another place.
 * @param {boolean} [props.small]
 */
export function SearchMap({ picture, truth, tiles, box, hidden = [], sketch, onPick, small = false }) {
  const [element, width] = useWidth();
  const kept = /** @type {{current: Own}} */ (useKept()); // The first effect fills it.
  const pick = useRef(onPick);
  /** @type {Optional<Pointed>} */
  const [pointed, setPointed] = useOptional();
  const [zoom, setZoom] = useState(0);
  const { earth } = picture;
  pick.current = onPick;

  useLayoutEffect(() => {
    const limits = earth ? { maxZoom: 21 } : { crs: L.CRS.Simple, minZoom: -30, maxZoom: 30 };
    const map = L.map(element.current, {
      ...limits,
      zoomSnap: 0,
      attributionControl: false,
      trackResize: false,
      ...(small ? STILL : {}),
    });
    map.createPane("heat").style.zIndex = "250";
    map.createPane("dots").style.zIndex = "300";
    /** @type {Own} */
    const own = { map, canvas: L.canvas({ pane: "dots" }), drawn: new Map(), box: null, placing: false };
    kept.current = own;
    if (earth && tiles) L.tileLayer(tiles.url, { maxZoom: 21, maxNativeZoom: 19 }).addTo(map);
    if (small) return () => void map.remove();
    map.addControl(new (earth ? L.Control.Scale : PlainScale)({ imperial: false, position: "bottomright" }));
    /** @param {L.LatLng} at @param {EventTarget | null} [target] */
    const point = ({ lng, lat }, target) => {
      const about = target instanceof Element ? target.closest("[data-about]")?.getAttribute("data-about") : null;
      setPointed({ at: [lng, lat], about: about ?? undefined });
    };
    // Leaflet keeps a marker's events from the map, so they are taken from the container.
    for (const type of /** @type {const} */ (["mousemove", "click"]))
      element.current.addEventListener(type, (event) => point(map.mouseEventToLatLng(event), event.target));
    map.on("click", ({ latlng }) => pick.current?.([latlng.lng, latlng.lat]));
    map.on("zoomend", () => setZoom(map.getZoom()));
    map.on("moveend", () => {
      if (own.placing) return;
      if (element.current.matches(":focus-visible")) point(map.getCenter());
      own.box = boxOf(map);
      refine({ box: own.box });
    });
    return () => void map.off().remove();
  }, [earth]);

  useLayoutEffect(() => {
    const own = kept.current;
    own.placing = true;
    own.map.invalidateSize({ animate: false });
    const edges = box?.split(",").map(Number);
    const focus = boundsOf(picture.focus);
    // The belief's own box changes a little with each look, and the map must not twitch under the pointer.
    const settled = own.width === width && own.focus?.pad(0.15).contains(focus) && focus.pad(0.25).contains(own.focus);
    if (edges?.length === 4 && edges.every(Number.isFinite)) {
      if (box !== own.box || !own.width) own.map.fitBounds(boundsOf(edges), { animate: false });
      Object.assign(own, { box, focus: null });
    } else if (!settled && !(onPick && own.focus)) {
      own.map.fitBounds(focus, { animate: false });
      Object.assign(own, { box: null, focus });
    }
    Object.assign(own, { placing: false, width });
  }, [box, picture.focus.join(), width]);

  useLayoutEffect(() => {
    const own = kept.current;
    const [image, bounds] = [heatImage(picture.heat), boundsOf(picture.heat.bounds)];
    const looks = { pane: "heat", className: earth ? "" : "cells", opacity: earth && tiles ? 0.65 : 1 };
    own.heat ??= L.imageOverlay(image, bounds, looks).addTo(own.map);
    own.heat.setUrl(image).setBounds(bounds);
  }, [picture.heat.shades, picture.heat.bounds.join(), ui.theme]);

  useLayoutEffect(() => {
    const { map, canvas } = kept.current;
    let below = false;
    for (const name of LAYER_NAMES) {
      const features = hidden.includes(name) ? [] : (picture.layers[name] ?? []);
      const version = JSON.stringify([features, ui.theme, ui.notation, LAYERS[name].byZoom && zoom]);
      const renewed = replace(kept.current, name, version, () =>
        drawLayer(name, features, { map, canvas, earth, small }),
      );
      // What was drawn afresh lies on top, so the layers above it go back over it.
      if (below && !["looks", "suggested"].includes(name)) kept.current.drawn.get(name)?.group.invoke("bringToFront");
      below ||= renewed;
    }
    const labels = LABELLED.flatMap((kind) => allIn(element.current, `.pin.${kind} .label`));
    separate(labels, aroundItsPin, allIn(element.current, ".pin:is(.lead, .searcher, .origin) .sign"));
  }, [picture, hidden.join(), ui.theme, ui.notation, zoom, width]);

  useEffect(() => {
    const place = truth && (earth ? [truth.lon, truth.lat] : [truth.x, truth.y]).map(Number);
    replace(kept.current, "truth", String(place), () => [
      place && pin(latLng(place), "truth", { sign: "★", about: "Where it truly is. The search is never told." }),
    ]);
    const points = sketch?.points.map(latLng) ?? [];
    replace(kept.current, "sketch", JSON.stringify(sketch ?? null), () => [
      points.length > 1 &&
        L.polyline(sketch?.closed ? [...points, points[0]] : points, { className: "sketch", interactive: false }),
      ...points.map((each) => pin(each, "vertex")),
    ]);
  });

  if (small) return h("div.map.small", h("div", { ref: element }));
  const follow = () => refine({ box: null });
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const { lat, lng } = kept.current.map.getCenter();
    if (event.target !== element.current) return;
    if (event.key === "0") follow();
    if (event.key === "Enter") onPick?.([lng, lat]);
  }
  return h(
    "div.map",
    { class: onPick && "picking", onMouseLeave: () => setPointed(null) },
    h("div", { ref: element, role: "application", "aria-label": `Map. ${KEYS}`, onKeyDown }),
    box && button("Follow the belief", follow, { class: "follow" }),
    h(Readout, { pointed, earth }),
    earth && tiles?.attribution && h("span.credit", tiles.attribution),
  );
}

/**
 * Draws a layer again if its `version` has changed, and says whether it had.
 * @param {Own} own @param {string} name @param {string} version @param {() => (L.Layer | Nothing)[]} make
 */
function replace({ map, drawn }, name, version, make) {
  if (drawn.get(name)?.version === version) return false;
  drawn.get(name)?.group.remove();
  drawn.set(name, { version, group: L.layerGroup(make().filter((each) => !!each)).addTo(map) });
  return true;
}

/** @param {{pointed: Pointed | null, earth: boolean}} props */
function Readout({ pointed, earth }) {
  const written = useWritten(pointed?.at, earth);
  return pointed && h("div.readout", pointed.about && h("p", pointed.about), h("code", written ?? "…"));
}
