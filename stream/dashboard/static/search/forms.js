// What an operator can add to a search. Each form becomes one command, and the service checks it.

import { allIn, h, useKept } from "../dom.js";
import { naturally, plural } from "../format.js";
import { act, command, confirmThen } from "../operator.js";
import { button, field, note, options } from "../parts.js";
import { queryString } from "../route.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { plainly } from "./places.js";

/**
 * @typedef {{target: Api.Target, picture: Api.SearchMap, points: number[][], close: () => unknown}} Context
 *
 * @typedef {object} Form
 * @property {string} title
 * @property {"place" | number} [picks] What clicks on the map give: a place, or so many corners at least.
 * @property {(context: Context) => Child} fields
 * @property {(values: Record<string, string>, context: Context) => Promise<boolean> | boolean} send Whether it is done.
 */

const PATTERNS = [
  ["", "The best route"],
  ["expanding_square", "Expanding square"],
  ["sector", "Sector"],
  ["parallel_track", "Parallel track"],
];
const TWO_NUMBERS = String.raw`\s*[^\s,;]+[\s,;]+[^\s,;]+\s*`;

/** @param {string} name @param {Attributes} more */
const input = (name, more = {}) => h("input", { name, autocomplete: "off", ...more });
/** @param {string} name @param {Choice[]} choices */
const choice = (name, choices) => h("select", { name }, options(choices));
/** @param {string} name @param {string} label */
const tick = (name, label) => h("label.tick", h("input", { type: "checkbox", name }), label);
/** @param {string} name @param {number | ""} value */
const share = (name, value, max = 100) =>
  input(name, { type: "number", min: 0.1, max, step: "any", defaultValue: value, required: true });
/** @param {Context} context */
const areaNames = ({ picture }) => picture.layers.areas.map((each) => each.properties.area);

/** A length may be a bare number, or have a unit. @param {string} text */
const amount = (text) => (text && Number.isFinite(Number(text)) ? Number(text) : text || undefined);

/** @param {Context} context */
const placeField = ({ picture }, label = "Place", required = true) =>
  field(
    label,
    input("place", picture.earth ? { required } : { required, pattern: TWO_NUMBERS, title: "x, y" }),
    picture.earth ? "Click the map, or type degrees, UTM or MGRS." : "Click the map, or type x, y.",
  );

/** @param {Context} context @param {string} label */
const searcherField = ({ picture }, label, hint = "") => [
  field(label, input("searcher", { list: "searchers" }), hint),
  h(
    "datalist",
    { id: "searchers" },
    options([...new Set(picture.layers.searchers.map((each) => each.properties.searcher))]),
  ),
];

/** @param {string} text @param {boolean} earth */
function placeBody(text, earth) {
  const [x, y] = text
    .trim()
    .split(/[\s,;]+/)
    .map(Number);
  return earth ? { at: text } : { x, y };
}

/** @param {string} verb @param {string} title @param {number} credibility @returns {Form} */
function lead(verb, title, credibility) {
  return {
    title,
    picks: "place",
    fields: (context) => [
      placeField(context),
      field("Note", input("note")),
      h(
        "div.pair",
        field("Chance that it is real, %", share("credibility", credibility)),
        field("Error", input("error", { placeholder: context.picture.earth ? "50m" : "" })),
      ),
      verb === "contact" && tick("confirmed", "This is the find"),
    ],
    send: (values, { target, picture }) =>
      command(target, verb, {
        ...placeBody(values.place, picture.earth),
        credibility: Number(values.credibility) / 100,
        error: amount(values.error),
        note: values.note || undefined,
        confirmed: values.confirmed && true,
      }),
  };
}

/** @param {number[][]} points */
const polygon = (points) => ({ type: "Polygon", coordinates: [[...points, points[0]]] });

/**
 * A name that is `taken` loses its outline, so that is asked first.
 * @param {string} verb @param {{name: string, geometry: object}} body @param {string[]} taken @param {Context} context
 */
function addOutline(verb, body, taken, { target, close }) {
  const send = () => command(target, verb, body);
  if (!taken.includes(body.name)) return send();
  confirmThen(
    `Replace ${body.name}?`,
    "Its present outline is lost.",
    "Replace",
    async () => (await send()) && close(),
  );
  return false;
}

/** @type {Record<string, Form>} */
export const FORMS = {
  contact: lead("contact", "Add a contact", 50),
  clue: lead("clue", "Add a clue", 50),
  searched: {
    title: "Enter a debrief",
    fields: (context) => [
      field("Area", choice("area", areaNames(context).sort(naturally))),
      field("POD, %", share("pod", "", 99), "The chance that the team would have found a target that was there."),
      searcherField(context, "Team"),
    ],
    send: ({ area, pod, searcher }, { target }) =>
      command(target, "searched", { area, pod: Number(pod) / 100, searcher: searcher || undefined }),
  },
  track: {
    title: "Upload a track",
    fields: (context) => [
      field(
        "File",
        input("file", { type: "file", accept: ".gpx,.kml,.kmz", required: true }),
        "GPX, KML or KMZ, up to 16 MB.",
      ),
      field("Sensor", choice("sensor", context.picture.sweepers)),
      searcherField(context, "Searcher", "Left empty, each track keeps its name in the file."),
      tick("untimed", "Ignore its times"),
    ],
    send: ({ file, sensor, searcher, untimed }, { target }) =>
      act(`api/tracks${queryString({ ...target, sensor, searcher, untimed: untimed && true })}`, file),
  },
  add_area: {
    title: "Draw an area",
    picks: 3,
    fields: () => [
      field("Name", input("name", { required: true })),
      note("The first named area replaces the rectangles A1, A2 and so on."),
    ],
    send: ({ name }, context) =>
      addOutline("add_area", { name, geometry: polygon(context.points) }, areaNames(context), context),
  },
  add_barrier: {
    title: "Draw a barrier",
    picks: 2,
    fields: ({ picture }) => [
      field("Name", input("name", { required: true })),
      field("Keeps out", choice("sensor", [["", "everybody"], ...picture.sweepers])),
      tick("line", "It is a line, such as a river, and not an outline"),
    ],
    send({ name, sensor, line }, context) {
      const { points, picture } = context;
      const geometry = line || points.length < 3 ? { type: "LineString", coordinates: points } : polygon(points);
      const body = { name, geometry, sensors: sensor ? [sensor] : undefined };
      const taken = picture.layers.barriers.map((each) => each.properties.name);
      return addOutline("add_barrier", body, taken, context);
    },
  },
  plan: {
    title: "Ask for a plan",
    picks: "place",
    fields: (context) => [
      field(
        "Searchers",
        input("searchers", { defaultValue: "1", required: true }),
        "How many, or their names with commas between.",
      ),
      context.picture.sweepers.length
        ? field("Sensor", choice("sensor", context.picture.sweepers))
        : field("Sweep width", input("width", { required: true })),
      h(
        "div.pair",
        field("Distance", input("distance", { placeholder: context.picture.earth ? "5km" : "" }), "For a route each"),
        !context.picture.moves &&
          field("or hours", input("hours", { type: "number", min: 0, step: "any" }), "For areas each"),
      ),
      field("Speed", input("speed", { placeholder: context.picture.earth ? "2km/h" : "" }), "Needed with hours."),
      h(
        "div.pair",
        field("Pattern", choice("pattern", PATTERNS)),
        field("Begins in", input("at", { placeholder: "30min" })),
      ),
      placeField(context, "Start, if not where they last reported", false),
      tick("return", "End at the start"),
    ],
    send: (values, { target, picture }) =>
      command(target, "plan", {
        searchers: /^\s*\d+\s*$/.test(values.searchers)
          ? Number(values.searchers)
          : values.searchers
              .split(",")
              .map((each) => each.trim())
              .filter(Boolean),
        sensor: values.sensor,
        return: Boolean(values.return),
        ...Object.fromEntries(
          ["width", "distance", "hours", "speed", "pattern", "at"].map((key) => [key, amount(values[key])]),
        ),
        start: values.place ? placeBody(values.place, picture.earth) : undefined,
      }),
  },
};

/** @param {Context & {verb: string, setPoints: (points: number[][]) => void}} props */
export function SearchForm({ verb, target, picture, points, setPoints, close }) {
  const { title, picks, fields, send } = FORMS[verb];
  const [sending, setSending] = useState(false);
  /** @type {Kept<HTMLFormElement>} */
  const form = useKept();
  // By the time that a slow command is answered, another form may have taken this one's place.
  const context = { target, picture, points, close: () => form.current && close() };
  useEffect(() => {
    const [first] = form.current ? allIn(form.current, "input, select") : [];
    // On a phone the form is under the map, which must stay in view, and clear of the keyboard, while it is needed.
    if (picks) first?.scrollIntoView({ block: "nearest" });
    if (!(picks && matchMedia("(pointer: coarse)").matches)) first?.focus();
  }, []);
  useEffect(() => {
    if (picks === "place" && points.length && form.current)
      form.current.place.value = plainly(points[0], picture.earth);
  }, [points]);
  /** @param {EventOn<SubmitEvent, HTMLFormElement>} event */
  async function onSubmit(event) {
    event.preventDefault();
    setSending(true);
    // A file is among them, but it is only passed on.
    const values = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(event.currentTarget)));
    if (await send(values, context)) context.close();
    else setSending(false);
  }
  const corners = typeof picks === "number";
  const undo = button("Undo", () => setPoints(points.slice(0, -1)), { disabled: !points.length });
  return h(
    "form.panel.acting",
    { ref: form, onSubmit, "aria-label": title, onKeyDown: (event) => event.key === "Escape" && close() },
    h("h2", title),
    corners && h("div.row", h("span", `Click its corners on the map: ${plural(points.length, "corner")}.`), undo),
    fields(context),
    h(
      "div.tools",
      button("Cancel", close),
      h(
        "button.primary",
        { disabled: sending || (corners && points.length < picks) },
        verb === "plan" ? "Plan" : "Add",
      ),
    ),
  );
}
