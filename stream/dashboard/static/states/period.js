// Choosing the period that is drawn. It is kept in the address: `last` seconds up to now, or `from` and `to`.

import { h } from "../dom.js";
import { duration, localInput, seconds } from "../format.js";
import { button, field, menu, select } from "../parts.js";
import { visit } from "../route.js";

const PRESETS = [900, 3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400];
const SHORTEST = 1;

/** @param {Query} query */
export const periodOf = ({ last, from, to }) => ({ last, from, to });

/** The period that a list's timelines cover. Without history there is none. @param {Partial<Api.Rows>} list */
export const spanOf = ({ from, to }) => (from && to ? { from: seconds(from), to: seconds(to) } : null);

/** @param {Api.Seconds} from @param {Api.Seconds} to */
export function showPeriod(from, to) {
  const spare = Math.max(0, SHORTEST - (to - from)) / 2;
  visit({ last: null, from: Math.max(1, from - spare).toFixed(3), to: (to + spare).toFixed(3) });
}

/**
 * A period that reaches the present goes on following it.
 * @param {Api.Seconds} from @param {Api.Seconds} to @param {Api.Seconds} now
 */
function moveTo(from, to, now) {
  if (to < now) showPeriod(from, to);
  else visit({ last: Math.max(SHORTEST, Math.round(to - from)), from: null, to: null });
}

/** @param {Span} span @param {number} share @param {Api.Seconds} now */
export const pan = ({ from, to }, share, now) => moveTo(from + share * (to - from), to + share * (to - from), now);

/** @param {Span} span @param {number} factor @param {Api.Seconds} now */
export const zoom = ({ from, to }, factor, now, around = (from + to) / 2) =>
  moveTo(around - (around - from) * factor, around + (to - around) * factor, now);

/** @param {Query} query @param {Span} span @param {Api.Seconds} now */
export function periodControls(query, span, now) {
  const spans = [...new Set([...PRESETS, Number(query.last) || PRESETS[0]])].sort((a, b) => a - b);
  const choices = [["", "Recent"], ...spans.map((each) => [`${each}`, `Last ${duration(each)}`])];
  /** @param {string} text @param {string} label @param {() => void} move */
  const step = (text, label, move) => button(text, move, { class: "icon", "aria-label": label, title: label });
  const following = !query.from;
  /** @param {string} last */
  const choose = (last) => visit({ last, from: null, to: null });
  return h(
    "div.tools.period",
    { role: "group", "aria-label": "Period" },
    select(
      "Period",
      following ? query.last : "chosen",
      following ? choices : [["chosen", duration(span.to - span.from)], ...choices],
      choose,
    ),
    step("‹", "Earlier", () => pan(span, -0.5, now)),
    step("›", "Later", () => pan(span, 0.5, now)),
    step("−", "Zoom out", () => zoom(span, 2, now)),
    step("+", "Zoom in", () => zoom(span, 0.5, now, following ? now + 1 : undefined)),
    menu("Dates", dateForm(span)),
  );
}

/**
 * One that was left as it was filled keeps its time, since its text may fit either of two hours.
 * @param {HTMLInputElement} input
 */
function timeIn({ value, dataset }) {
  const [typed, filled] = [Date.parse(value), Number(dataset.time)];
  return typed === Date.parse(localInput(filled)) ? filled : typed / 1000;
}

/** @param {Span} span */
function dateForm(span) {
  /** @param {EventOn<SubmitEvent, HTMLFormElement>} event */
  function onSubmit(event) {
    event.preventDefault();
    const [from, to] = [...event.currentTarget.querySelectorAll("input")].map(timeIn);
    showPeriod(Math.min(from, to), Math.max(from, to));
  }
  // Filled as it opens, so that new views leave what is being typed alone.
  /** @param {HTMLFormElement | null} form */
  function ref(form) {
    if (!form || form.closest("details")?.open) return;
    for (const [place, input] of form.querySelectorAll("input").entries()) {
      const time = place ? span.to : span.from;
      [input.value, input.dataset.time] = [localInput(time), `${time}`];
    }
  }
  /** @param {string} name */
  const input = (name) => h("input", { type: "datetime-local", name, step: 1, required: true });
  return h(
    "form.stack",
    { onSubmit, ref },
    field("From", input("from")),
    field("To", input("to")),
    h("button.primary", "Show"),
  );
}
