// Polls the daemon while the document is visible, and renders the view that the URL's fragment names.

import { fetchJson } from "./api.js";
import { closeDisplay, renderDisplay } from "./display.js";
import { getElement } from "./dom.js";
import { setDaemonTime } from "./format.js";
import { renderHeader } from "./header.js";
import { renderHistory } from "./history.js";
import { getLastSequenceNumber, renderLiveData, renderOverview } from "./overview.js";
import { renderSettings } from "./settings.js";
import { summarizeStatus } from "./status.js";
import { renderTeaching } from "./teach.js";

const LIVE_POLL_INTERVAL_MS = 256;
const POLL_INTERVAL_MS = 1000;
const RETRY_DELAY_MS = 2000;
const POLL_TIMEOUT_MS = 5000;
const RENDERERS = new Map(
  Object.entries({
    overview: renderOverview,
    history: renderHistory,
    settings: renderSettings,
    teach: renderTeaching,
    display: renderDisplay,
  }),
);

let state = null;
let cursor = { run: "", version: 0, place: "" };
let connectionFailure = null;
let renderedAt = 0;
let wakePoller = () => {};

// A fragment is #/<view>?<query>, or #<slug> for one place. The overview of a single place is that place's view.
function parseRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  const view = path.startsWith("/") && RENDERERS.has(path.slice(1)) ? path.slice(1) : "overview";
  const places = view === "overview" && state ? state.places : [];
  const place = places.length === 1 ? places[0] : places.find(({ slug }) => slug === path);
  return { view, place, query: new URLSearchParams(query) };
}

function renderPage() {
  const route = parseRoute();
  const summary =
    connectionFailure ?? (state ? summarizeStatus(state) : { status: "starting", headline: "Connecting…", detail: "" });
  renderedAt = performance.now();
  document.body.dataset.view = route.view;
  for (const name of RENDERERS.keys()) getElement(`${name}-view`).hidden = name !== route.view;
  if (route.view !== "display") closeDisplay();
  renderHeader(state, summary, route.view);
  if (state || ["overview", "display"].includes(route.view)) RENDERERS.get(route.view)(state, route, summary);
}

async function pollDaemon() {
  const place = parseRoute().place?.slug ?? "";
  // Without `run`, the response has everything, including the rules of the new place.
  const query = place === cursor.place ? { ...cursor, after: getLastSequenceNumber() } : { place };
  const response = await fetchJson("live", { query, timeoutMs: POLL_TIMEOUT_MS });
  const hasFeedChanged = place !== cursor.place || response.run !== cursor.run;
  const needsRender = response.state || connectionFailure || performance.now() - renderedAt > POLL_INTERVAL_MS / 2;
  // A reload would cost the display mode its sound, until someone taps it.
  if (state && response.state && response.state.release !== state.release && parseRoute().view !== "display")
    location.reload();
  setDaemonTime(response.now);
  cursor = { run: response.run, version: response.version, place };
  state = response.state ? { ...response.state, run: response.run } : state;
  connectionFailure = null;
  if (needsRender) renderPage();
  const route = parseRoute();
  if (route.view === "overview" && place === (route.place?.slug ?? ""))
    renderLiveData(route.place, response, hasFeedChanged);
  else if (route.place) return 0;
  return route.place ? LIVE_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
}

// Without a connection, the last known status must not appear to be current.
function showFailure(error) {
  const needsReload = error.status === 401;
  const detail = needsReload
    ? "The password has changed, or the session has ended. Reload the page to sign in."
    : `${error.message} Alerts are not shown until it does. Trying again…`;
  const headline = needsReload
    ? "Signed out"
    : error.status >= 400 && error.status < 500
      ? "Access refused"
      : "No connection";
  connectionFailure = {
    status: "disconnected",
    headline,
    detail,
    needsReload,
    since: connectionFailure?.since ?? performance.now(),
  };
  cursor = { run: "", version: 0, place: null };
  renderPage();
}

// The display mode keeps polling in a hidden tab, where it can still make a sound.
async function waitUntilVisible() {
  while (document.hidden && parseRoute().view !== "display") {
    document.title = "edgeguard";
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

addEventListener("render", renderPage);
addEventListener("command", () => setTimeout(() => wakePoller(), 50));
addEventListener("hashchange", ({ oldURL, newURL }) => {
  renderPage();
  wakePoller();
  if (new URL(oldURL).hash.split("?")[0] === new URL(newURL).hash.split("?")[0]) return;
  scrollTo(0, 0);
  document.querySelector("main > :not([hidden]) h1").focus({ preventScroll: true });
});

renderPage();
for (;;) {
  await waitUntilVisible();
  const startedAt = performance.now();
  let intervalMs = RETRY_DELAY_MS;
  try {
    // Each further request with the old password would count toward the limit of failed logins.
    if (connectionFailure?.needsReload) renderPage();
    else intervalMs = await pollDaemon();
  } catch (error) {
    showFailure(error);
  }
  await new Promise((resolve) => {
    wakePoller = resolve;
    setTimeout(resolve, startedAt + intervalMs - performance.now());
  });
}
