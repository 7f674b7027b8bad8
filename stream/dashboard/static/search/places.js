// Positions as people say them. The service writes them, so that the page and the briefing agree.

import { request } from "../connection.js";
import { useOptional } from "../dom.js";
import { select } from "../parts.js";
import { change, remember, ui } from "../store.js";
import { useEffect, useRef } from "../vendor/hooks.js";

const NOTATIONS = [
  ["degrees", "Degrees"],
  ["minutes", "Degrees and minutes"],
  ["utm", "UTM"],
  ["mgrs", "MGRS"],
];
const ASKING_MS = 100;
/** A form takes its place from this text, so large coordinates keep their fractions. @param {number} value */
const number = (value) => String(Number(Math.abs(value) >= 1000 ? value.toFixed(2) : value.toPrecision(6)));

/** A place as GeoJSON has it, in degrees or as x, y. @param {number[]} at @param {boolean} earth */
export const plainly = ([x, y], earth) =>
  earth ? `${y.toFixed(5)}, ${(((x + 540) % 360) - 180).toFixed(5)}` : `${number(x)}, ${number(y)}`;

/** @param {Api.Point} feature @param {boolean} earth */
export const placeOf = ({ geometry, properties }, earth) =>
  properties.written?.[ui.notation] ?? plainly(geometry.coordinates, earth);

export function notationSelect() {
  return select("Coordinates", ui.notation, NOTATIONS, (notation) => {
    remember("notation", notation);
    change({ notation });
  });
}

/**
 * A moving place in the chosen notation. It is null until the service has answered for this very place.
 * @param {number[] | undefined} at @param {boolean} earth
 */
export function useWritten(at, earth) {
  /** @type {Optional<{wanted: string, written: Api.Written}>} */
  const [known, setKnown] = useOptional();
  const asked = useRef(0);
  const wanted = at && earth && ui.notation !== "degrees" ? plainly(at, earth) : null;
  useEffect(() => {
    if (!wanted) return;
    const stopping = new AbortController();
    const timer = setTimeout(
      () => {
        asked.current = Date.now();
        request(`views/position?at=${encodeURIComponent(wanted)}`, { signal: stopping.signal })
          .then(async (reply) => setKnown({ wanted, written: await reply.json() }))
          .catch(() => {});
      },
      Math.max(0, asked.current + ASKING_MS - Date.now()),
    );
    return () => {
      clearTimeout(timer);
      stopping.abort();
    };
  }, [wanted]);
  if (!wanted) return at && plainly(at, earth);
  return known?.wanted === wanted ? known.written[ui.notation] : null;
}
