// The state of the service itself.

import { h } from "./dom.js";
import { count, moment, plural, quantity, sentence } from "./format.js";
import { figures } from "./parts.js";
import { link } from "./route.js";

const SLOWEST_BUCKET = 10;

/** @param {Api.Health} health */
export function healthFigures(health) {
  const { connected, latency, rejected, lost } = health;
  const delay = latency == null ? "–" : latency >= SLOWEST_BUCKET ? "seconds" : `≤ ${quantity(1000 * latency)} ms`;
  /** @param {number} number */
  const problems = (number) => (number ? h("a.warning", { href: link("problems") }, count(number)) : "0");
  return figures(
    ["Broker", h(connected ? "span" : "span.warning", { title: health.broker }, connected ? "Connected" : "Away")],
    ["Messages", health.rate < 10 ? health.rate.toFixed(1) : count(health.rate), h("small", " a second")],
    ["Delay, p99", delay],
    ["Entities", count(health.entities)],
    ["Rejected", problems(rejected)],
    ["Known lost", problems(lost)],
  );
}

/**
 * What is so right now, for the banner on every screen. A view that is no longer fresh says only its age.
 * @param {{view?: Api.View, lost: boolean, cause?: string}} stream @param {boolean} paused
 */
export function notices({ view, lost, cause }, paused) {
  const age = view ? ` What you see is from ${moment(view.health.time)}.` : "";
  if (lost) return [`${cause ? sentence(cause) : "The service cannot be reached."}${age} Trying again…`];
  if (paused) return [`Paused.${age}`];
  return view ? troubles(view.health) : [];
}

/** @param {Api.Health} health */
function troubles(health) {
  const { connected, denied, stopped } = health;
  const found = [
    !connected && `Not connected to the broker at ${health.broker}, so no readings come in. Trying again…`,
    denied.length > 0 && `The broker denies access to ${denied.join(", ")}. Check its access rules.`,
    health.store_failing && "The store cannot be written, so no readings are taken in. Is the disk full?",
  ].filter((text) => text !== false);
  if (!found.length && !health.ready) found.push("Starting. Messages are kept until the service is ready for them.");
  if (stopped.length) found.push(`Stopped by a fault, and out of date: ${stopped.join(", ")}. The log says more.`);
  return found;
}

/** What has gone wrong since the start. @param {Api.Health} health */
export function incidents(health) {
  const { lost, uncertain, refused, faults } = health;
  /** @type {[number, string][]} */
  const counted = [
    [lost, `The broker dropped about ${plural(lost, "message")}. Raise its queue limit.`],
    [
      health.sessions_lost,
      `The broker forgot our session ${plural(health.sessions_lost, "time")}. Turn its persistence on.`,
    ],
    [
      uncertain,
      `${plural(uncertain, "identical message")} counted as resent, and may have been real. ` +
        "A time or a counter in the payload tells them apart.",
    ],
    [refused, `The broker refused ${plural(refused, "request")}. Check its access rules.`],
    [health.store_errors, `${plural(health.store_errors, "write")} to the store failed.`],
    [health.failed_reloads, `A new config was refused ${plural(health.failed_reloads, "time")}. The log says why.`],
    [health.set_aside, `${plural(health.set_aside, "stored entity", "stored entities")} no longer fit the config.`],
    [faults, `${plural(faults, "internal error")} occurred. The log has the details.`],
  ];
  return [...counted.flatMap(([times, text]) => (times ? [text] : [])), ...troubles(health)];
}
