// The state of the service itself.

import { h } from "./dom.js";
import { count, duration, plural, quantity } from "./format.js";
import { figures, panel } from "./parts.js";
import { link } from "./route.js";

const SLOWEST_BUCKET = 10;

export function healthFigures(health) {
  const { connected, latency, rejected, lost } = health;
  const delay = latency >= SLOWEST_BUCKET ? "seconds" : `≤ ${quantity(1000 * latency)} ms`;
  const strip = figures(
    ["Broker", h(connected ? "span" : "span.warning", { title: health.broker }, connected ? "Connected" : "Away")],
    ["Messages", health.rate < 10 ? health.rate.toFixed(1) : count(health.rate), h("small", " a second")],
    ["Delay, p99", latency == null ? "–" : delay],
    ["Entities", count(health.entities)],
    ["Rejected", rejected ? h("a.warning", { href: link("problems") }, count(rejected)) : "0"],
    ["Known lost", h(lost ? "span.warning" : "span", count(lost))],
  );
  const troubles = incidents(health).map((text) => h("p.warning", text));
  return h("div.stack", strip, troubles.length > 0 && panel("Trouble since the start", null, troubles));
}

/** What is wrong right now, for the banner on every screen. */
export function notices(health, lost) {
  if (lost) {
    const since = health ? ` What you see is from ${new Date(1000 * health.time).toLocaleTimeString()}.` : "";
    return [`The service cannot be reached.${since} Trying again…`];
  }
  if (!health || health.ready) return [];
  if (!health.connected)
    return [`Not connected to the broker at ${health.broker}, so no readings come in. Trying again…`];
  return [health.store_errors ? "The store cannot be written. Is the disk full?" : "Subscribing to the broker…"];
}

function incidents(health) {
  return [
    [health.lost, `The broker dropped about ${plural(health.lost, "message")}. Raise its queue limit.`],
    [
      health.sessions_lost,
      `The broker forgot our session ${plural(health.sessions_lost, "time")}. Turn its persistence on.`,
    ],
    [health.refused, `The broker refused ${plural(health.refused, "request")}. Check its access rules.`],
    [health.store_errors, `${plural(health.store_errors, "write")} to the store failed.`],
    [health.set_aside, `${plural(health.set_aside, "stored entity", "stored entities")} no longer fit the config.`],
    [health.faults, `${plural(health.faults, "internal error")} occurred. The log has the details.`],
  ].flatMap(([happened, text]) => (happened ? [text] : []));
}

export const uptime = (health) => duration(health.time - health.started);
