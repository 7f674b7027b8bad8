// One uPlot chart over a period. The cursor and the selection belong to the chart around it, which has several.

import { h, useKept, useWidth } from "../dom.js";
import { clock, day } from "../format.js";
import { ui } from "../store.js";
import { themed } from "../theme.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import uPlot from "../vendor/uplot.js";

const MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((each) => 60 * each);
const STEPS = [1, 2, 5, 10, 15, 30, ...MINUTES, ...[1, 2, 4, 7, 15, 30, 60, 90, 180, 365].map((each) => 86400 * each)];

/** @returns {import("uplot").Axis} */
const axisStyle = () => ({
  stroke: themed("muted"),
  font: `11px ${themed("font")}`,
  ticks: { show: false },
  grid: { stroke: themed("line"), width: 1 },
});

/** @type {(plot: uPlot, times: number[], axis: number, space: number, step: number) => string[]} */
function timeLabels(plot, times, _axis, _space, step) {
  /** @param {Api.Seconds} time */
  const midnight = (time) => clock(time) === "00:00:00";
  const { min, max } = /** @type {{min: number, max: number}} */ (plot.scales.x);
  const margin = ((max - min) * (step < 60 ? 26 : 18)) / (plot.bbox.width / devicePixelRatio);
  /** @param {Api.Seconds} time */
  const label = (time) => (step >= 86400 || midnight(time) ? day(time) : clock(time, step < 60));
  return times.map((time) => (time > min + margin && time < max - margin ? label(time) : ""));
}

/**
 * A `gutter` is room for the ticks, and `timed` adds the axis of time.
 * @param {Span & {plotted: Plotted, height: number, gutter?: number, timed?: boolean}} props
 */
export function Plot({ plotted, from, to, height, gutter = 0, timed = false }) {
  const [element, width] = useWidth();
  /** @type {Kept<uPlot>} */
  const plot = useKept();
  const latest = useRef({ plotted, from, to }); // The plot outlasts its data.
  latest.current = { plotted, from, to: Math.max(to, from + 1) };
  const data = /** @type {uPlot.AlignedData} */ (plotted.data);
  const looks = JSON.stringify([plotted.series, plotted.range, ui.theme, width, height, gutter]);
  useLayoutEffect(() => {
    if (!width) return;
    const filter = () => latest.current.plotted.marked ?? [];
    const pad = height > 30 ? 5 : 0;
    const label = plotted.label ?? String;
    /** @type {import("uplot").Options} */
    const options = {
      width,
      height,
      padding: [pad, 0, timed ? 0 : pad, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { range: () => [latest.current.from, latest.current.to] }, y: { range: plotted.range ?? spread } },
      series: [
        {},
        ...plotted.series.map((each) => (each.points?.show ? { ...each, points: { ...each.points, filter } } : each)),
      ],
      axes: [
        {
          ...axisStyle(),
          show: timed,
          size: 20,
          gap: 3,
          space: 70,
          incrs: STEPS,
          values: timeLabels,
          grid: { show: false },
        },
        {
          ...axisStyle(),
          show: gutter > 0,
          size: gutter,
          gap: 6,
          space: 24,
          splits: plotted.ticks,
          values: (_, ticks) => ticks.map(label),
        },
      ],
    };
    plot.current = new uPlot(options, data, element.current);
    return () => plot.current?.destroy();
  }, [looks]);
  useLayoutEffect(() => plot.current?.setData(data), [plotted, from, to, looks]);
  return h("div.plot", { ref: element, style: `height: ${height}px`, "aria-hidden": "true" });
}

/** @param {uPlot} _plot @param {number} low @param {number} high @returns {[number, number]} */
function spread(_plot, low, high) {
  const margin = (high - low) / 20 || Math.abs(high) / 10 || 1;
  return low == null ? [0, 1] : [low - margin, high + margin];
}

/** @param {Span} props */
export function TimeAxis({ from, to }) {
  return h(Plot, { plotted: { data: [[from], [null]], series: [{}] }, from, to, height: 22, timed: true });
}
