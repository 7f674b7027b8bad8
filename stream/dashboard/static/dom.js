// Describes elements for Preact. Text only ever becomes text nodes, so no name or payload can turn into markup.

import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { createElement } from "./vendor/preact.js";

/**
 * `h("a.muted", {href}, "text")` or `h(Component, props)`. The attributes are optional.
 * @param {string | ((props: any) => any)} type
 * @param {...any} children
 */
export function h(type, ...children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof type !== "string") return createElement(type, attributes, ...children);
  const [tag, ...classes] = type.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return createElement(tag, { ...attributes, class: names || undefined }, ...children);
}

/** @returns {{current: any}} A place for an element, or for a library's object, that outlasts redrawing. */
export const useKept = () => useRef(null);

/** @returns {[any, (value: any) => void]} State that starts as null. */
export const useOptional = () => useState(null);

/** @returns {[{current: any}, number]} A `ref` for an element, and that element's width. */
export function useWidth() {
  const element = useKept();
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/** @param {Blob} blob @param {string} name */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
