// Follows the address: picks the screen, opens its stream, and frames each view that arrives.

import { useViews } from "./connection.js";
import { h, useOptional } from "./dom.js";
import { sentence } from "./format.js";
import { notices } from "./health.js";
import { SignIn, signIn, signOut } from "./operator.js";
import { button, empty } from "./parts.js";
import { currentRoute, link, queryString, refine } from "./route.js";
import { Alerts } from "./screens/alerts.js";
import { Entity } from "./screens/entity.js";
import { Fleet } from "./screens/fleet.js";
import { Overview } from "./screens/overview.js";
import { Problems } from "./screens/problems.js";
import { Totals } from "./screens/totals.js";
import { change, ui } from "./store.js";
import { applyTheme, switchTheme } from "./theme.js";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";

/** @type {Map<string, {title: string, source: string, Screen: (props: ScreenProps<any>) => Child}>} */
const SCREENS = new Map([
  ["overview", { title: "Overview", source: "overview", Screen: Overview }],
  ["entities", { title: "Entities", source: "fleet", Screen: Fleet }],
  ["alerts", { title: "Alerts", source: "alerts", Screen: Alerts }],
  ["totals", { title: "Totals", source: "frame", Screen: Totals }],
  ["problems", { title: "Problems", source: "problems", Screen: Problems }],
  ["entity", { title: "", source: "entity", Screen: Entity }],
]);
const PAUSE = "M4 3h3v10H4zM9 3h3v10H9z";
const CONTRAST = "M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1zm0 1.5v11a5.5 5.5 0 0 0 0-11z";
const OUTCOME_MS = 12000;

function Page() {
  const [, count] = useState(0);
  ui.redraw = () => count((before) => before + 1);
  const { screen, query } = currentRoute();
  const { ticket, ...asked } = query;
  const found = SCREENS.get(screen);
  const place = JSON.stringify(screen === "entity" ? [query.estimator, query.entity] : screen);
  const url = found && `views/${found.source}${queryString({ ...asked, held: ui.held })}`;
  const stream = useViews(url, place, ui.paused || document.hidden, ui.actions);
  const setup = stream.latest?.setup;
  useArrival(place, found?.title || query.entity);
  useEffect(() => {
    if (!ticket) return;
    refine({ ticket: null });
    signIn(ticket).then((outcome) => change({ outcome }));
  }, [ticket]);
  useEffect(() => {
    if (setup?.demo) signIn("demo", false);
  }, [setup?.demo, stream.latest?.health.started]);

  const refusal = found ? stream.refusal : "There is no such page.";
  const banners = notices(stream, ui.paused).map((text) => h("p", text));
  const { current } = stream;
  const outdated = stream.view && !refusal && (stream.lost || !(stream.live || ui.paused));
  const content =
    found && stream.view && setup && !refusal
      ? h(Guarded, { key: place, view: stream.view }, h(found.Screen, { view: stream.view, query, setup, current }))
      : placeholder(refusal, stream.lost);
  return [
    button("Skip to the content", () => document.querySelector("main")?.focus(), { id: "skip" }),
    header(screen, status(stream), setup),
    h("div.notices", { role: "alert" }, banners),
    h("main", { tabindex: -1, class: outdated && "outdated" }, content),
    h(Outcome),
    ui.dialog,
  ];
}

/**
 * A fault in drawing would otherwise leave old figures standing as live ones. It tries again with the next view.
 * @param {{view: Api.View, children: Child}} props
 */
function Guarded({ view, children }) {
  /** @type {Optional<Api.View>} */
  const [failed, setFailed] = useOptional();
  useErrorBoundary((error) => {
    reportError(error);
    setFailed(view);
  });
  return failed === view ? placeholder("The page failed to draw this. Try reloading it.") : children;
}

/**
 * A new screen starts at its top, takes the keyboard's focus, and drops any question about the last one.
 * @param {string} place @param {string} [title]
 */
function useArrival(place, title) {
  const first = useRef(true);
  useLayoutEffect(() => {
    document.title = `${title ?? "Not found"} · beliefstream`;
    if (ui.dialog) change({ dialog: null });
    if (!first.current) document.querySelector("main")?.focus({ preventScroll: true });
    first.current = false;
    scrollTo(0, 0);
  }, [place]);
}

/** @param {string | Nothing} refusal */
function placeholder(refusal, lost = false) {
  const home = h("a", { href: "#/" }, "Go to the overview");
  if (refusal) return h("section.panel", empty("This cannot be shown", sentence(refusal), home));
  return lost && h("section.panel", empty("Waiting for the service", "This screen appears when it answers."));
}

/** @param {ReturnType<typeof useViews>} stream */
function status({ view, live, lost }) {
  if (lost) return "Disconnected";
  if (ui.paused) return "Paused";
  if (!view || !live) return "Waiting";
  if (!view.health.ready) return "Not ready";
  return view.health.catching_up ? "Catching up" : "Live";
}

/** @param {string} screen @param {string} state @param {Api.Setup} [setup] */
function header(screen, state, setup) {
  const tabs = [...SCREENS]
    .filter(([, { title }]) => title)
    .map(([name, { title }]) => h("a", { href: link(name), "aria-current": name === screen && "page" }, title));
  /** @param {string} label @param {string} path @param {() => void} onClick @param {Attributes} more */
  const icon = (label, path, onClick, more = {}) => {
    const shape = h(
      "svg",
      { viewBox: "0 0 16 16", "aria-hidden": "true" },
      h("path", { d: path, "fill-rule": "evenodd" }),
    );
    return button(shape, onClick, { class: "icon", "aria-label": label, title: label, ...more });
  };
  const account = ui.session ? button("Sign out", signOut) : button("Sign in", () => change({ dialog: h(SignIn) }));
  return h(
    "header",
    h("a.brand", { href: "#/" }, h("img", { src: "static/icon.svg", alt: "" }), h("span", "beliefstream")),
    h("nav", { "aria-label": "Screens" }, tabs),
    h(
      "div.controls",
      h("span.status", { role: "status", "data-state": state }, state),
      icon("Pause updates", PAUSE, () => change({ paused: !ui.paused }), { "aria-pressed": ui.paused }),
      icon("Switch between light and dark", CONTRAST, switchTheme),
      setup && !setup.read_only && !setup.demo && account,
    ),
  );
}

/** What the last action did. A failure, or a long account, stays until it is closed. */
function Outcome() {
  const { outcome } = ui;
  const close = () => change({ outcome: null });
  useEffect(() => {
    const timer = outcome && !outcome.failed && outcome.text.length < 160 ? setTimeout(close, OUTCOME_MS) : undefined;
    return () => clearTimeout(timer);
  }, [outcome]);
  const shown =
    outcome && h("div", { class: outcome.failed && "failed" }, h("p", outcome.text), button("Close", close));
  return h("div.outcome", { role: "log" }, shown);
}

addEventListener("hashchange", () => change({ held: null }));
document.addEventListener("visibilitychange", () => ui.redraw());
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !(search instanceof HTMLElement) || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
applyTheme();
render(h(Page), document.getElementById("page") ?? document.body);
