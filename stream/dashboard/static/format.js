// Numbers and times as people read them.

const figures = (value, digits) => value.toLocaleString("en", { maximumSignificantDigits: digits });

export const count = (value) => Math.round(value).toLocaleString("en");
export const quantity = (value) => (Math.abs(value) >= 1000 ? count(value) : figures(value, 3));
export const plural = (value, one, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;

/** Never rounds a doubt up to certainty, or a chance down to none. */
export function percent(share) {
  if (share === 0) return "0%";
  if (share > 0.999) return ">99.9%";
  if (share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share > 0.99 || share < 0.01 ? 1 : 0)}%`;
}

export const exactPercent = (share, digits = 2) => `${figures(100 * share, digits)}%`;

/** Epoch seconds, from those or from ISO 8601. */
export const seconds = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

export function duration(span) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => span >= 2 * size) ?? [1, "s"];
  return `${Math.floor(Math.max(span, 0) / size)} ${unit}`;
}

export const ago = (time, now) => (now - seconds(time) < 2 ? "just now" : `${duration(now - seconds(time))} ago`);

export function distance(length, onEarth) {
  if (!onEarth) return quantity(length);
  return length >= 1000 ? `${quantity(length / 1000)} km` : `${quantity(length)} m`;
}

export function position({ x, y, lat, lon }) {
  return lat == null ? `${figures(x, 6)}, ${figures(y, 6)}` : `${lat.toFixed(5)}, ${lon.toFixed(5)}`;
}

export const words = (code) => code.replaceAll("_", " ");
