// Follows the address: picks the screen, opens its stream, and shows each view that arrives.

import { follow } from "./connection.js";
import { h, update } from "./dom.js";
import { entitiesScreen } from "./entities.js";
import { entityScreen } from "./entity.js";
import { notices } from "./health.js";
import { overviewScreen } from "./overview.js";
import { empty } from "./parts.js";
import { drawCharts } from "./plot.js";
import { problemsScreen } from "./problems.js";
import { currentRoute, link, queryString } from "./route.js";
import { setUpTheme } from "./theme.js";

const SCREENS = new Map([
  ["overview", overviewScreen],
  ["entities", entitiesScreen],
  ["problems", problemsScreen],
  ["entity", entityScreen],
]);
const [main, nav, status, pause] = ["main", "header nav", "#status", "#pause"].map((each) =>
  document.querySelector(each),
);

let route, place, view, stop, frame;
let lost = false;
let paused = false;

function navigate(event) {
  route = currentRoute();
  const next = JSON.stringify([route.screen, route.screen === "entity" && [route.query.estimator, route.query.entity]]);
  if (next !== place) {
    [place, view] = [next, null];
    main.replaceChildren();
    if (event) main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  listen();
  showFrame();
}

/** A tab that is paused or hidden takes one view and hangs up, so it costs the service nothing. */
function listen() {
  stop?.();
  const screen = SCREENS.get(route.screen);
  if (!screen) return refuse("There is no such page.");
  stop = follow(screen.source + queryString(route.query), {
    onView(arrived) {
      [view, lost] = [arrived, false];
      if (paused || document.hidden) stop();
      showFrame();
      // A slow device skips views instead of falling behind.
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(showScreen);
    },
    onLoss() {
      lost = true;
      showFrame();
    },
    onRefusal: refuse,
  });
}

function refuse(reason) {
  [view, lost] = [null, false];
  showFrame();
  update(main, [
    h("section.panel", empty("This cannot be shown", reason, h("a", { href: "#/" }, "Go to the overview"))),
  ]);
}

function showScreen() {
  if (!view) return;
  const screen = SCREENS.get(route.screen);
  document.title = `${screen.title(route.query)} · beliefstream`;
  update(main, screen.render(view, route.query));
  drawCharts();
}

function showFrame() {
  const health = view?.health;
  const state = lost ? "Disconnected" : paused ? "Paused" : !health ? "Waiting" : health.ready ? "Live" : "Not ready";
  if (status.dataset.state !== state) status.dataset.state = status.textContent = state;
  main.classList.toggle("stale", lost);
  update(
    document.querySelector("#notices"),
    notices(health, lost).map((notice) => h("p", notice)),
  );
  const tab = (screen, label) =>
    h("a", { href: link(screen), "aria-current": route.screen === screen && "page" }, label);
  update(nav, [tab("overview", "Overview"), tab("entities", "Entities"), tab("problems", "Problems")]);
}

pause.onclick = () => {
  paused = !paused;
  pause.setAttribute("aria-pressed", paused);
  if (paused) stop?.();
  else listen();
  showFrame();
};
document.querySelector("#skip").onclick = () => main.focus();
document.addEventListener("visibilitychange", () => document.hidden || paused || listen());
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", navigate);
addEventListener("resize", () => drawCharts());
setUpTheme(document.querySelector("#theme"), showScreen);
navigate();
