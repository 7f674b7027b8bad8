// Lanes on one time axis: each input's readings, the probabilities, the decoded states and the truth.

import { exactPercent, seconds } from "./format.js";
import { axis, chart, localDate, plain, plot } from "./plot.js";
import { stateColour, themed, translucent } from "./theme.js";

const SIZES = {
  page: { title: 30, readings: 84, belief: 200, band: 28, axis: 26 },
  preview: { title: 19, readings: 40, belief: 62, band: 10, axis: 0 },
};
const PREVIEW_HEIGHT = 196;
const MOST_SYMBOLS = 8;
const LETTER = 7;
const PATTERNS = { undecided: { shape: "/", solidity: 0.55 }, forced: { shape: ".", solidity: 0.2 } };

export function timelineChart(view, preview) {
  const size = SIZES[preview ? "preview" : "page"];
  const lanes = [
    ...view.channels.map((channel) => ({
      height: size.readings,
      title: `Readings of ${channel.name}${channel.times.length ? "" : ": none lately"}`,
      channel,
      fill: readings,
    })),
    { height: size.belief, title: "Belief", fill: belief },
    view.kind === "hmm" && { height: size.band, title: "Decoded", fill: decoded },
    view.truth?.history && { height: size.band, title: "Truth", fill: truth },
  ].filter(Boolean);
  const needed = lanes.reduce((sum, lane) => sum + size.title + lane.height, size.axis);
  const height = preview ? PREVIEW_HEIGHT : needed;
  lanes[view.channels.length].height += height - needed;
  const label = `${lanes.map((lane) => lane.title).join(", ")}, over time`;
  return chart(label, (element) => draw(element, view, lanes, size, height, preview), { style: `height: ${height}px` });
}

function draw(element, view, lanes, size, height, preview) {
  // Up to now, or a device that reports on change would always be shown in its previous state.
  const newest = Math.max(view.times.at(-1), ...view.channels.map((channel) => channel.times.at(-1) ?? 0));
  const last = Math.max(newest, view.health.time);
  const start = Math.min(view.times[0], last - 1);
  const end = last + (last - start) / 60;
  const date = (time) => localDate(time, end);
  const layout = {
    margin: { l: preview ? 0 : 56, r: 0, t: 0, b: size.axis },
    barmode: "overlay",
    hovermode: "x unified",
    annotations: [],
    shapes: [],
    xaxis: axis({
      type: "date",
      range: [date(start), date(end)],
      visible: !preview,
      showgrid: false,
      ticklabelstandoff: 6,
      anchor: `y${lanes.length}`,
      nticks: Math.max(4, Math.floor(element.clientWidth / 100)),
      tickformat: end - start > 86400 ? "%e %b %H:%M" : end - start > 900 ? "%H:%M" : "%H:%M:%S",
      hoverformat: "%e %b %H:%M:%S",
      spikethickness: -2,
      spikecolor: themed("muted"),
    }),
  };
  let top = 1;
  const traces = lanes.flatMap((lane, position) => {
    const suffix = position ? position + 1 : "";
    const share = (pixels) => pixels / (height - size.axis);
    top -= share(size.title);
    const filled = lane.fill({ view, channel: lane.channel, start, end, date, width: element.clientWidth, preview });
    const domain = [Math.max(0, top - share(lane.height)), top];
    layout[`yaxis${suffix}`] = axis({ domain, showticklabels: !preview, ticklabelstandoff: 6, ...filled.axis });
    const font = preview ? { size: 11 } : { size: 12, color: themed("ink"), weight: 500 };
    const above = { showarrow: false, xref: "paper", yanchor: "bottom", borderpad: preview ? 0 : 3 };
    layout.annotations.push({ ...above, text: plain(lane.title), font, x: 0, xanchor: "left", yref: "paper", y: top });
    const note = filled.levels?.map(([, text]) => text).join(", ");
    if (note) layout.annotations.push({ ...above, text: `- - ${note}`, x: 1, xanchor: "right", yref: "paper", y: top });
    for (const [level] of filled.levels ?? []) {
      const line = { color: themed("muted"), width: 1, dash: "4px,4px" };
      layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, yref: `y${suffix}`, y0: level, y1: level, line });
    }
    top = domain[0];
    return filled.traces.map((trace) => ({ ...trace, yaxis: `y${suffix}` }));
  });
  element.style.height = `${height}px`;
  plot(element, traces, layout, { staticPlot: preview });
}

function readings({ view, channel, end, date, preview }) {
  const { symbols, held } = channel;
  const { status } = view.detail.inputs[channel.input];
  if (!channel.times.length) return { traces: [{ x: [date(end)], y: [null] }], axis: { visible: false } };
  const lapsed = status === "quiet" && channel.hold;
  const [times, values] = held && (status === "held" || lapsed)
    ? [
        [...channel.times, lapsed ? Math.min(end, channel.times.at(-1) + channel.hold) : end],
        [...channel.values, channel.values.at(-1)],
      ]
    : [channel.times, channel.values];
  const color = themed("muted");
  const trace = {
    x: times.map(date),
    y: values,
    mode: held && times.length > 1 ? "lines" : "markers",
    line: { color, width: 1.2, shape: "hv" },
    marker: { color, size: preview || times.length > 300 ? 3 : 4.5 },
    hovertemplate: "%{y:.4~r}<extra></extra>",
  };
  if (!symbols) return { traces: [trace], axis: { nticks: 4, showgrid: !preview, tickformat: ".4~r" } };
  const names = [...new Set(values)].filter((value) => value != null).sort();
  const ticks = names.length > MOST_SYMBOLS ? [] : names;
  trace.y = values.map((value) => (value == null ? null : names.indexOf(value)));
  trace.text = values.map((value) => plain(value ?? ""));
  trace.hovertemplate = "%{text}<extra></extra>";
  const labels = { tickvals: [...ticks.keys()], ticktext: ticks.map((name) => plain(name, 8)) };
  return { traces: [trace], axis: { showgrid: !preview, range: [-0.6, Math.max(names.length, 1) - 0.4], ...labels } };
}

/** Stacked, which reads like the bands beneath; but as lines where there is a level to compare them with. */
function belief({ view, end, date, preview }) {
  const { decide_at: decideAt, threshold } = view;
  const thresholds = typeof threshold === "number" ? [["changes", threshold]] : Object.entries(threshold ?? {});
  const named = [...(decideAt ? [["decides", decideAt]] : []), ...(preview ? [] : thresholds)];
  const levels = named.map(([what, level]) => [level, plain(`${what} at ${exactPercent(level, 6)}`)]);
  const stacked = view.kind === "hmm" && !levels.length;
  const x = [...view.times, end].map(date);
  let below = x.map(() => 0);
  const traces = view.states.map((name, position) => {
    const own = [...view.probabilities[position], view.probabilities[position].at(-1)];
    if (stacked) below = own.map((share, at) => share + below[at]);
    return {
      x,
      y: stacked ? below : own,
      customdata: own,
      mode: "lines",
      line: { color: themed(`state-${position}`), width: stacked ? 0 : preview ? 1.5 : 2, shape: "hv" },
      fill: stacked ? "tonexty" : "tozeroy",
      fillcolor: translucent(`state-${position}`, stacked ? 0.8 : 0.12),
      hovertemplate: `${plain(name)} %{customdata:.1%}<extra></extra>`,
    };
  });
  if (stacked && view.states.length < Object.keys(view.estimate.probabilities).length) {
    const look = { mode: "none", fill: "tonexty", fillcolor: translucent("state-other", 0.5), hoverinfo: "skip" };
    traces.push({ x, y: x.map(() => 1), ...look });
  }
  const range = stacked ? [0, 1] : [-0.02, 1.02];
  return { traces, levels, axis: { range, tickvals: [0, 0.5, 1], tickformat: ".0%", showgrid: !preview && !stacked } };
}

function decoded(frame) {
  const { segments, detail, estimate } = frame.view;
  const runs = [
    ...segments.map((run) => ({ ...run, kind: run.exact ? "settled" : "forced" })),
    ...(detail.open ? [{ ...detail.open, kind: "settled" }] : []),
    ...detail.undecided.map((run) => ({ ...run, kind: "undecided" })),
  ].map((run) => ({ epoch: estimate.epoch, ...run, start: seconds(run.start), end: seconds(run.end) }));
  // A run lasts until the next begins, unless some between them have been forgotten.
  runs.forEach((run, position) => {
    const next = runs[position + 1];
    if (!next) run.end = frame.end;
    else if (next.epoch === run.epoch && next.first === run.last + 1) run.end = next.start;
  });
  return band(frame, runs);
}

function truth(frame) {
  const { history } = frame.view.truth;
  return band(
    frame,
    history.map(([start, state], at) => ({ state, start, end: history[at + 1]?.[0] ?? frame.end, kind: "true" })),
  );
}

function band({ view, start, end, date, width, preview }, all) {
  const groups = new Map();
  for (const run of all.filter((each) => each.end > start)) {
    const key = `${run.kind} ${stateColour(view.states, run.state)}`;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push({ ...run, start: Math.max(run.start, start) });
  }
  const traces = [...groups.values()].map((runs) => {
    const { kind, state } = runs[0];
    const color = themed(stateColour(view.states, state));
    const pattern = PATTERNS[kind] && {
      ...PATTERNS[kind],
      size: 6,
      bgcolor: color,
      fgcolor: themed("surface"),
      fgopacity: 1,
    };
    const roomy = (run) =>
      !preview && !pattern && (width * (run.end - run.start)) / (end - start) > LETTER * (run.state.length + 1);
    return {
      type: "bar",
      name: kind,
      orientation: "h",
      base: runs.map((run) => date(run.start)),
      x: runs.map((run) => 1000 * (run.end - run.start)),
      y: runs.map(() => 0),
      width: 1,
      marker: { color, line: { width: 0 }, pattern },
      text: runs.map((run) => (roomy(run) ? plain(run.state) : "")),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      textfont: { color: "#000", size: 11.5 },
      hoverinfo: "skip",
    };
  });
  return { traces: traces.length ? traces : [{ x: [], y: [] }], axis: { range: [-0.5, 0.5], visible: false } };
}
