// Describes elements for Preact. Text only ever becomes text nodes, so no name or payload can turn into markup.

import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { createElement } from "./vendor/preact.js";

/**
 * `h("a.muted", {href}, "text")` or `h(Component, props)`. The attributes are optional.
 * @type {Describe}
 */
export const h = (/** @type {any} */ type, /** @type {any[]} */ ...children) => {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, attributes, ...children);
  const [tag, ...classes] = type.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return createElement(tag, { ...attributes, class: names || undefined }, ...children);
};

/** A place for an element, or for a library's object, that outlasts redrawing. @type {<Value>() => Kept<Value>} */
export const useKept = () => useRef(null);

/** State that starts as null. @template Value @returns {Optional<Value>} */
export const useOptional = () => useState(/** @type {Value | null} */ (null));

/** @returns {[{current: HTMLElement}, number]} A `ref` for an element, which effects may rely on, and its width. */
export function useWidth() {
  const element = /** @type {{current: HTMLElement}} */ (useKept());
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/** @param {Element} parent @param {string} selector */
export const allIn = (parent, selector) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);

/** @param {HTMLCanvasElement} canvas @param {CanvasRenderingContext2DSettings} [settings] */
export const contextOf = (canvas, settings) =>
  /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", settings));

/** @param {Blob} blob @param {string} name */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
