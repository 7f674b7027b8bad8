// An entity's lanes on one axis of time, with one cursor for them all. A stretch is selected by dragging or by keys.

import { allIn, h, useKept, useOptional, useWidth } from "../dom.js";
import { between, duration, seconds, zoned } from "../format.js";
import { separate } from "../labels.js";
import { button } from "../parts.js";
import { ui } from "../store.js";
import { useLayoutEffect, useMemo } from "../vendor/hooks.js";
import { Band } from "./band.js";
import { lastUpTo } from "./columns.js";
import { bandLane, beliefLane, readingLane, truthTimeline } from "./lanes.js";
import { pan, showPeriod, zoom } from "./period.js";
import { Plot, TimeAxis } from "./plot.js";

const GUTTER = 52;
const LEAST_DRAG = 6;
const REACH = 0.015;
const KEYS =
  "Left and right arrows move the cursor, and with Shift select. Up and down go from reading to reading. " +
  "Enter zooms to the selection, + and - zoom, and Page Up and Page Down pan.";

/** @param {object | null} picture @returns {picture is Api.Chart} */
export const isChart = (picture) => picture != null && "timeline" in picture;

/** The moments that get an upright line, in order. @param {Api.Chart} picture */
const marksOf = ({ resets, decisions, events }) =>
  [
    ...resets.map((time) => ({ kind: "reset", time, text: "reset" })),
    ...decisions.map(([state, time, readings]) => ({ kind: "decided", time, text: `${state} by reading ${readings}` })),
    ...events.flatMap((each) =>
      each.event === "alert" && each.active ? { kind: "alarm", time: seconds(each.time), text: each.name } : [],
    ),
  ].sort((a, b) => a.time - b.time);

/**
 * `label(selection, done)` gives the controls that label a stretch. Without it, a drag zooms at once.
 * @param {{picture: Api.Chart, about: Api.About, detail?: Api.Detail, truth?: Api.Truth | null, compact?: boolean,
 *   label?: (selection: Span, done: () => void) => Child}} props
 */
export function Chart({ picture: latest, about, detail, truth, compact, label }) {
  /** @type {Optional<Api.Seconds>} */
  const [cursor, setCursor] = useOptional();
  /** @type {Optional<Api.Seconds[]>} */
  const [selection, setSelection] = useOptional();
  /** @type {Kept<{picture: Api.Chart, x: number, time: Api.Seconds}>} */
  const drag = useKept();
  const picture = drag.current?.picture ?? latest; // It must not slide away under a drag.
  const { from, to, now } = picture;
  const lanes = useMemo(() => {
    const readings = picture.readings.slice(0, compact ? 1 : undefined).map((each) => readingLane(each, picture));
    const told = truth?.history ? [bandLane("Truth", truthTimeline(truth.history, picture), about.states)] : [];
    return [...readings, beliefLane(picture, about), bandLane("State", picture.timeline, about.states), ...told];
  }, [picture, ui.theme]);
  const marks = useMemo(() => marksOf(picture), [picture]);
  const [element, width] = useWidth();
  useLayoutEffect(() => {
    separate(allIn(element.current, ".mark :not(:empty)").reverse(), () => [[0, 0]]);
  }, [marks, width]);

  /** @param {Api.Seconds} time */
  const within = (time) => Math.max(from, Math.min(to, time));
  /** @param {Api.Seconds} time */
  const share = (time) => (100 * (within(time) - from)) / (to - from || 1);
  /** @param {string} kind @param {Api.Seconds} start @param {Api.Seconds} end */
  const stretch = (kind, start, end, title = "") =>
    end > from && start < to && h(`i.${kind}`, { title, style: `left: ${share(start)}%; right: ${100 - share(end)}%` });
  /** @param {string} kind @param {Api.Seconds} time @param {string} text */
  const mark = (kind, time, text) =>
    time >= from &&
    time <= to &&
    h(`i.mark.${kind}`, { style: `left: ${share(time)}%`, class: share(time) > 60 && "late" }, h("span", text));
  const chosen = selection && { from: Math.min(...selection), to: Math.max(...selection) };
  const clear = () => setSelection(null);
  const zoomIn = () => {
    if (chosen) showPeriod(chosen.from, chosen.to);
    clear();
  };

  /** @param {EventOn<PointerEvent>} event */
  function timeAt(event) {
    const frame = event.currentTarget.getBoundingClientRect();
    return within(from + ((event.clientX - frame.left) / frame.width) * (to - from));
  }
  /** @type {Attributes} */
  const pointing = {
    onPointerDown(event) {
      if (event.button) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      drag.current = { picture, x: event.clientX, time: timeAt(event) };
      setCursor(timeAt(event));
      clear();
    },
    onPointerMove(event) {
      setCursor(timeAt(event));
      const far = drag.current && Math.abs(event.clientX - drag.current.x) >= LEAST_DRAG;
      if (drag.current) setSelection(far ? [drag.current.time, timeAt(event)] : null);
    },
    onPointerUp() {
      drag.current = null;
      if (chosen && !label) zoomIn();
      else setSelection(selection && [...selection]); // Its controls appear now.
    },
    onPointerCancel() {
      drag.current = null;
      clear();
    },
    onPointerLeave: (event) => event.pointerType === "mouse" && setCursor(null),
  };
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const at = within(cursor ?? to);
    /** @param {Api.Seconds} time */
    const move = (time) => {
      setCursor(within(time));
      setSelection(event.shiftKey ? [selection?.[0] ?? at, within(time)] : null);
    };
    const times = picture.readings.map((each) => each.time);
    const action = {
      ArrowLeft: () => move(at - (to - from) / 100),
      ArrowRight: () => move(at + (to - from) / 100),
      ArrowUp: () => move(Math.max(from, ...times.map((each) => each[lastUpTo(each, at - 1e-4)] ?? from))),
      ArrowDown: () => move(Math.min(to, ...times.map((each) => each[lastUpTo(each, at) + 1] ?? to))),
      Home: () => move(from),
      End: () => move(to),
      PageUp: () => pan(picture, -0.5, now),
      PageDown: () => pan(picture, 0.5, now),
      "+": () => zoom(picture, 0.5, now, at),
      "-": () => zoom(picture, 2, now, at),
      Enter: zoomIn,
      Escape: clear,
    }[event.key === "=" ? "+" : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  const at = cursor != null && cursor >= from && cursor <= to ? cursor : null;
  const gutter = compact ? 0 : GUTTER;
  const undecided = detail?.undecided?.[0];
  const onState = [
    undecided && stretch("undecided", seconds(undecided.start), to),
    picture.forced.map(([start, end]) => stretch("forced", start, end)),
    picture.labels.map(([, start, end]) => stretch("labelled", start, end)),
  ];
  /** @param {Lane} lane */
  const drawn = (lane) =>
    "timeline" in lane
      ? h(
          "div.strip",
          h(Band, { timeline: lane.timeline, states: about.states, from, to, height: compact ? 10 : 22 }),
          lane.timeline === picture.timeline && onState,
        )
      : h(
          "div.drawn",
          h(Plot, {
            plotted: lane.plotted,
            from,
            to,
            gutter,
            height: compact ? Math.min(lane.height / 2, 76) : lane.height,
          }),
          !compact &&
            lane.rows &&
            h(
              "ul.symbols",
              lane.rows.map((symbol) => h("li", symbol)),
            ),
        );
  /** @param {Lane} lane @param {number} place */
  const shown = (lane, place) =>
    h(
      "div.lane",
      { key: `${place} ${lane.title}`, "data-lane": lane.title },
      h(
        "div.lane-head",
        h("span", lane.title, lane.note && h("small", ` ${lane.note}`)),
        at != null && h("span.reading", lane.read(at, REACH * (to - from))),
      ),
      drawn(lane),
    );
  if (compact) return h("div.chart.compact", { ref: element }, lanes.map(shown));
  const surface = { tabindex: 0, role: "application", "aria-label": `Timeline. ${KEYS}`, onKeyDown, ...pointing };
  return [
    h(
      "p.chart-time",
      { "aria-live": "polite" },
      at == null
        ? h("span.muted", { "aria-hidden": "true" }, between(from, to, true))
        : [
            h("b", zoned(at)),
            marks.map((each) => Math.abs(each.time - at) <= REACH * (to - from) && ` · ${each.text}`),
          ],
    ),
    h(
      "div.chart",
      { style: `--gutter: ${gutter}px`, class: marks.length > 0 && "marked", ref: element },
      lanes.map(shown),
      h("div.strip", h(TimeAxis, { from, to })),
      h(
        "div.surface",
        surface,
        marks.map(({ kind, time, text }) => mark(kind, time, text)),
        chosen && stretch("selected", chosen.from, chosen.to),
        at != null && mark("cursor", at, ""),
      ),
    ),
    chosen &&
      !drag.current &&
      h(
        "div.selection",
        { role: "group", "aria-label": "Selection" },
        h("span", h("b", duration(chosen.to - chosen.from)), ` ${between(chosen.from, chosen.to)}`),
        h("div.tools", button("Zoom", zoomIn), label?.(chosen, clear), button("Clear", clear)),
      ),
  ];
}
