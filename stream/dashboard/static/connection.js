// One stream of views from the service, opened again whenever it breaks or falls silent.

import { useOptional } from "./dom.js";
import { useEffect, useState } from "./vendor/hooks.js";

const RETRY_MS = 1500;
const SILENCE_MS = 20000;
const UNAUTHORIZED = 401;

/** @typedef {Record<string, unknown>} Parts A view, by its keys. */

/** An answer that is not what was asked for, in the service's own words if it gave any. */
export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} url @param {RequestInit} [options] */
export async function request(url, options) {
  // A page opened as name:password@host may not fetch relative addresses.
  const reply = await fetch(new URL(url, location.origin + location.pathname), options);
  if (reply.ok) return reply;
  const ours = reply.headers.get("Content-Type")?.startsWith("text/plain");
  const text = ours ? (await reply.text()).trim() : `The server answered ${reply.status} ${reply.statusText}.`;
  throw new Refusal(text, reply.status);
}

/**
 * Gives each view whole. The service leaves out the parts that are as before.
 * @param {string} url @param {AbortSignal} stopped
 */
async function* views(url, stopped) {
  const silent = new AbortController();
  let timer = setTimeout(() => silent.abort(), SILENCE_MS);
  stopped.onabort = () => silent.abort();
  try {
    const reply = await request(url, { headers: { Accept: "text/event-stream" }, signal: silent.signal });
    const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    /** @type {Parts} */
    let view = {};
    for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(), SILENCE_MS);
      const events = (unfinished + part.value).split("\n\n");
      unfinished = events.pop() ?? "";
      for (const event of events.filter((each) => each.startsWith("data: "))) {
        /** @type {{same: string[]}} */
        const { same, ...changed } = JSON.parse(event.slice(6));
        view = { ...Object.fromEntries(same.map((key) => [key, view[key]])), ...changed };
        yield view;
      }
    }
  } finally {
    clearTimeout(timer);
    silent.abort();
  }
}

/** The names of a view's pictures that are still being drawn. @param {Parts} view */
const undrawn = (view) => Object.keys(view).filter((key) => key.startsWith("picture") && view[key] === null);

/**
 * Follows the views at `url`, which all belong to one `place`. While `resting`, it takes one view of each address and
 * hangs up, so that a paused or hidden tab costs the service nothing. After a rest, the view is not `live` until the
 * next has come. It is `current` if it answers this very address.
 * @param {string | undefined} url @param {string} place @param {boolean} resting @param {number} renewals
 */
export function useViews(url, place, resting, renewals) {
  /** @type {Optional<{url: string, place: string, renewals: number, view: Parts}>} */
  const [last, setLast] = useOptional();
  /** @type {Optional<{url: string, refused: boolean, cause?: string}>} */
  const [trouble, setTrouble] = useOptional();
  const [rested, setRested] = useState(false);
  useEffect(() => {
    if (resting) setRested(true);
    if (!url || (resting && last?.url === url && last.renewals === renewals)) return setTrouble(null);
    const stopping = new AbortController();
    (async () => {
      while (!stopping.signal.aborted) {
        let cause = null;
        try {
          for await (const view of views(url, stopping.signal)) {
            if (stopping.signal.aborted) return;
            // A picture that is still being drawn leaves the one before it standing.
            setLast((before) => {
              const standing = before?.place === place ? undrawn(view).map((key) => [key, before.view[key]]) : [];
              return { url, place, renewals, view: { ...view, ...Object.fromEntries(standing) } };
            });
            setTrouble(null);
            setRested(resting);
            if (resting && !undrawn(view).length) return;
          }
        } catch (error) {
          cause = error instanceof Refusal ? error : null;
        }
        if (stopping.signal.aborted) return;
        const refused = cause != null && cause.status < 500;
        setTrouble({ url, refused, cause: cause?.message });
        // A refusal may pass, as when a proxy has lost the service. Asking again for a password would only pester.
        if (refused && (resting || cause?.status === UNAUTHORIZED)) return;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    })();
    return () => stopping.abort();
  }, [url, resting, renewals]);
  const latest = /** @type {Api.View | undefined} */ (last?.view);
  const view = last?.place === place ? latest : undefined;
  return {
    view,
    latest,
    current: last?.url === url,
    live: view != null && !trouble && !rested,
    lost: trouble?.refused === false,
    cause: trouble?.cause,
    refusal: trouble?.refused && trouble.url === url ? trouble.cause : null,
  };
}

/**
 * One answer, fetched again when `url` or `renewals` changes.
 * @template Answer @param {string} url @param {number} renewals @returns {{answer?: Answer, error?: string}}
 */
export function useAnswer(url, renewals) {
  /** @type {Optional<{url: string, answer?: Answer, error?: string}>} */
  const [state, setState] = useOptional();
  useEffect(() => {
    const stopping = new AbortController();
    request(url, { signal: stopping.signal })
      .then((reply) => reply.json())
      .then((answer) => setState({ url, answer }))
      .catch((error) => stopping.signal.aborted || setState({ url, error: error.message }));
    return () => stopping.abort();
  }, [url, renewals]);
  return state?.url === url ? state : {};
}
