// Numbers and times as people read them. Times are in the browser's zone.

/** @param {number} value @param {number} digits */
const figures = (value, digits) => value.toLocaleString("en", { maximumSignificantDigits: digits });
/** @param {Intl.DateTimeFormatOptions} options */
const dates = (options) => new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });
const DAY = dates({ day: "numeric", month: "short" });
const YEAR = dates({ day: "numeric", month: "short", year: "numeric" });
const MINUTE = dates({ hour: "2-digit", minute: "2-digit" });
const SECOND = dates({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
const ZONE = dates({ timeZoneName: "short" });
/** @type {Record<number, string>} */
const UNITS = { 1: "s", 60: "min", 3600: "h", 86400: "day" };

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en");
/** @param {number} value */
export const quantity = (value) => (Math.abs(value) >= 1000 ? count(value) : figures(value, 3));
/** @param {number} value @param {string} one */
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
/** @param {number} number */
export const entities = (number) => plural(number, "entity", "entities");
/** The order in which press2 comes before press10. */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;
/** @param {string} code */
export const words = (code) => code.replaceAll("_", " ");
/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @param {string} text */
export const sentence = (text) => capitalised(text) + (/[.?!…]$/.test(text) ? "" : ".");

/** A reading as it came, less the dust of binary fractions. @param {unknown} value @returns {string} */
export function exact(value) {
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(14)));
  return value?.constructor === Object ? Object.values(value).map(exact).join(", ") : String(value ?? "–");
}

/**
 * Never rounds a doubt up to certainty, a chance down to none, or a share up to a `level` that it has not reached.
 * @param {number} share @param {number | null} [level]
 */
export function percent(share, level) {
  let digits = 1;
  while (level && share < level && digits < 8 && Number((100 * share).toFixed(digits)) >= 100 * level - 1e-9) digits++;
  const close = level && share < level && share > 0.999;
  if (share === 0) return "0%";
  if (share > 0.999 && !close) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(digits)}%`;
}

/** A share that was given, such as a threshold. @param {Api.Share} share */
export const givenPercent = (share) => `${figures(100 * share, 8)}%`;

/** The chance in one cell of a map, which may be tiny. @param {Api.Share} share */
export const smallPercent = (share) => (share > 0 && share < 1e-6 ? "<0.0001%" : `${figures(100 * share, 2)}%`);

/** Epoch seconds, from those or from ISO 8601. @param {string | number} time */
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

/** In its two largest units. @param {number} span */
export function duration(span) {
  if (span < 9.95) return `${figures(Math.round(Math.max(span, 0) * 10) / 10, 2)} s`;
  const whole = Math.round(span);
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return pair(whole, 60, "min", "s");
  const minutes = Math.round(span / 60);
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? pair(minutes, 60, "h", "min") : pair(Math.round(span / 3600), 24, "d", "h");
}

/** @param {number} total @param {number} size @param {string} large @param {string} small */
const pair = (total, size, large, small) =>
  `${Math.floor(total / size)} ${large}${total % size ? ` ${total % size} ${small}` : ""}`;

/** A time that is still running, so whole seconds are enough. @param {Api.Time} time @param {Api.Seconds} now */
export const elapsed = (time, now) => duration(Math.floor(now - seconds(time)));
/** @param {Api.Time} time @param {Api.Seconds} now */
export const ago = (time, now) => (now - seconds(time) < 2 ? "just now" : `${elapsed(time, now)} ago`);

/** @param {Api.Time} time */
const dateOf = (time) => new Date(1000 * seconds(time));
/** @param {Api.Time} time */
export const clock = (time, withSeconds = true) => (withSeconds ? SECOND : MINUTE).format(dateOf(time));
/** @param {Api.Time} time */
const zone = (time) => ZONE.formatToParts(dateOf(time)).find((part) => part.type === "timeZoneName")?.value;
/** @param {Api.Time} time */
export const day = (time) =>
  (dateOf(time).getFullYear() === new Date().getFullYear() ? DAY : YEAR).format(dateOf(time));
/** @param {Api.Time} time */
export const zoned = (time) => `${day(time)} ${clock(time)} ${zone(time)}`;

/** Whether the clocks showed this time twice, because they were put back. @param {Api.Time} time */
function isRepeated(time) {
  /** @param {number} shift */
  const offset = (shift) => 60 * dateOf(seconds(time) + shift).getTimezoneOffset();
  const back = offset(86400) - offset(-86400);
  return back > 0 && (offset(back) - offset(0) === back || offset(0) - offset(-back) === back);
}

/** @param {Api.Time} time */
export const moment = (time) => (isRepeated(time) ? zoned(time) : `${day(time)} ${clock(time)}`);

/**
 * The day is given once. The zone is given if it is asked for or needed, and twice if the clocks changed.
 * @param {Api.Time} from @param {Api.Time} to
 */
export function between(from, to, withZone = false) {
  const changed = zone(from) !== zone(to);
  const start = changed ? zoned(from) : `${day(from)} ${clock(from)}`;
  const end = day(from) === day(to) ? clock(to) : `${day(to)} ${clock(to)}`;
  return `${start} – ${end}${withZone || changed || isRepeated(from) || isRepeated(to) ? ` ${zone(to)}` : ""}`;
}

/** For `<input type="datetime-local">`. @param {Api.Time} time */
export function localInput(time) {
  const date = dateOf(time);
  return new Date(date.getTime() - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

/** As in "12 per min". @param {number} span */
export const per = (span) => `per ${UNITS[span] ?? duration(span)}`;

/** @param {number} speed @param {number} bearing @param {boolean} onEarth */
export const velocity = (speed, bearing, onEarth) =>
  `${quantity(speed)}${onEarth ? " m/s" : ""} towards ${(Math.round(bearing) + 360) % 360}°`;

/** @param {number} length @param {boolean} onEarth */
export function distance(length, onEarth) {
  if (!onEarth) return quantity(length);
  return length >= 1000 ? `${quantity(length / 1000)} km` : `${quantity(length)} m`;
}
