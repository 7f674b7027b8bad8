// A timeline of states as one coloured strip. Time without data is hatched, and time before the entity began is empty.

import { contextOf, h, useWidth } from "../dom.js";
import { moment, percent } from "../format.js";
import { ui } from "../store.js";
import { NO_DATA, stateColour, themed } from "../theme.js";
import { useLayoutEffect } from "../vendor/hooks.js";
import { lastUpTo } from "./columns.js";

/**
 * Each state at a time, with its share. A thinned timeline may have several.
 * @param {Api.Timeline} timeline @param {Api.Seconds} time @returns {[string, Api.Share][]}
 */
export function statesAt(timeline, time) {
  if (timeline.thinned) {
    const part = Math.min(lastUpTo(timeline.edges, time), timeline.edges.length - 2);
    /** @type {[string, number][]} */
    const found = Object.entries(timeline.shares).map(([state, shares]) => [state, shares[part]]);
    return found.filter(([, share]) => share > 0).sort((a, b) => b[1] - a[1]);
  }
  const row = lastUpTo(timeline.start, time);
  return row >= 0 && time <= timeline.end[row] ? [[timeline.state[row], 1]] : [];
}

/** @param {Span & {timeline: Api.Timeline, states: string[], height: number}} props */
export function Band({ timeline, states, from, to, height }) {
  const [element, width] = useWidth();
  useLayoutEffect(() => {
    const canvas = /** @type {HTMLCanvasElement} */ (element.current.firstChild);
    [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (width && to > from) paint(canvas, timeline, states, from, to);
  }, [timeline, from, to, width, ui.theme]);
  /** @param {EventOn<PointerEvent>} event */
  function onPointerMove(event) {
    const time = from + (event.offsetX / width) * (to - from);
    const found = statesAt(timeline, time).map(([state, share]) => (share < 1 ? `${state} ${percent(share)}` : state));
    event.currentTarget.title = `${moment(time)}  ${found.join(", ")}`;
  }
  return h("div.band", { ref: element, style: `height: ${height}px`, onPointerMove }, h("canvas"));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Api.Timeline} timeline
 * @param {string[]} states
 * @param {Api.Seconds} from
 * @param {Api.Seconds} to
 */
function paint(canvas, timeline, states, from, to) {
  const [context, { width, height }] = [contextOf(canvas), canvas];
  /** @param {Api.Seconds} time */
  const x = (time) => Math.round(((time - from) / (to - from)) * width);
  const unknown = context.createPattern(hatching(), "repeat") ?? "";
  /** @param {string} state @param {number} start @param {number} end @param {Api.Share} top @param {Api.Share} share */
  function fill(state, start, end, top, share) {
    context.fillStyle = state === NO_DATA ? unknown : stateColour(states, state);
    const across = Math.max(x(end) - x(start), timeline.thinned ? 0 : 1);
    context.fillRect(Math.min(x(start), width - across), top * height, across, share * height);
  }
  if (!timeline.thinned) {
    // The longest first, so that a stay shorter than a pixel still shows.
    /** @type {Api.Run[]} */
    const rows = timeline.state.map((state, row) => [state, timeline.start[row], timeline.end[row]]);
    for (const [state, start, end] of rows.sort((a, b) => b[2] - b[1] - (a[2] - a[1]))) fill(state, start, end, 0, 1);
    return;
  }
  const { edges } = timeline;
  const tops = edges.map(() => 0);
  for (const [state, shares] of Object.entries(timeline.shares))
    for (const [part, share] of shares.entries()) {
      if (share > 0) fill(state, edges[part], edges[part + 1], tops[part], share);
      tops[part] += share;
    }
}

function hatching() {
  const side = Math.round(6 * devicePixelRatio);
  const tile = Object.assign(document.createElement("canvas"), { width: side, height: side });
  const context = contextOf(tile);
  context.fillStyle = themed("surface");
  context.fillRect(0, 0, side, side);
  context.strokeStyle = themed("state-other");
  context.lineWidth = devicePixelRatio;
  context.stroke(new Path2D(`M0 ${side}L${side} 0`));
  return tile;
}
