// The overview of all places, or the live view of one: its status, its problems and its latest alerts.

import { createTimelineRows, renderPlaceholder } from "./alerts.js";
import { createLoader, sendCommand } from "./api.js";
import { clearSteps, getLevelFraction, showAudio, showRules } from "./audio.js";
import { showCamera } from "./camera.js";
import { describeMute, renderControls } from "./controls.js";
import { createElement, createIcon, getElement, setChildren, setText } from "./dom.js";
import { formatAge, formatCount } from "./format.js";
import { STATUS_ICONS, STATUS_ORDER, groupProblems, summarizeStatus } from "./status.js";

export { getLastSequenceNumber } from "./audio.js";

const LATEST_ITEM_COUNT = 6;
const MAX_LINKED_PLACES = 3;
const MIN_SEARCHABLE_PLACES = 13;
const PROBLEM_ICONS = { deaf: "deaf", muted: "mute", blind: "camera" };

let state, selectedPlace, latestItems;

const loadLatestItems = createLoader("timeline", (page, error) => {
  latestItems = page?.items;
  if (page) renderLatestItems();
  else renderPlaceholder(getElement("latest"), error?.message ?? "Loading…");
});

export function renderOverview(newState, { place }, overallSummary) {
  const hasPlaceChanged = place?.slug !== selectedPlace?.slug;
  [state, selectedPlace] = [newState, place];
  const isCurrent = state && overallSummary.status !== "disconnected";
  const { status, headline, detail } = isCurrent ? summarizeStatus(state, place) : overallSummary;
  getElement("status").dataset.status = status;
  setChildren(getElement("badge"), [createIcon(STATUS_ICONS[status])]);
  setText(getElement("headline"), headline);
  setText(getElement("detail"), isCurrent || !state ? detail : "What you see is out of date.");
  getElement("overview-columns").hidden = !state;
  getElement("overview-controls").hidden = !isCurrent;
  if (!state) return;
  if (hasPlaceChanged || !isCurrent) renderLiveData(place, { levels: [] }, true);
  renderControls(getElement("overview-controls"), state, place);
  renderProblems();
  getElement("breadcrumb").hidden = !place || state.places.length === 1;
  getElement("places").hidden = Boolean(place);
  getElement("place-actions").hidden = !place;
  getElement("audio").hidden = !place || place.source === null;
  getElement("all-history").href = place && state.places.length > 1 ? `#/history?place=${place.slug}` : "#/history";
  if (place) {
    setText(getElement("place-name"), place.name);
    setText(getElement("audio-source"), place.source ?? "");
    getElement("place-settings").href = `#/settings?place=${place.slug}`;
  } else {
    renderTiles(isCurrent);
  }
  // With one place, the list includes the alerts from before it was renamed.
  const query = { place: state.places.length > 1 && place?.slug, limit: LATEST_ITEM_COUNT };
  if (isCurrent) loadLatestItems(query, [state.run, state.history_version]);
  if (latestItems) renderLatestItems();
}

export function renderLiveData(place, { audio, rules, sight, levels }, hasFeedChanged) {
  if (hasFeedChanged) clearSteps();
  if (rules) showRules(rules);
  showCamera(place, sight);
  if (place) return showAudio(audio);
  const levelsBySlug = new Map(state.places.map(({ slug }, index) => [slug, levels[index]]));
  for (const bar of getElement("tiles").querySelectorAll(".bar i")) {
    bar.style.transform = `scaleX(${getLevelFraction(levelsBySlug.get(bar.dataset.slug))})`;
  }
}

function renderLatestItems() {
  if (latestItems.length) setChildren(getElement("latest"), createTimelineRows(latestItems));
  else renderPlaceholder(getElement("latest"), `No alerts in the last ${formatCount(state.keep_days, "day")}.`);
}

// A place's view also lists the problems of the others, so that it cannot hide them.
function renderProblems() {
  const otherPlaces = selectedPlace ? state.places.filter((place) => place !== selectedPlace) : [];
  const ownProblems = groupProblems(selectedPlace ? [selectedPlace] : state.places, state.problems);
  const otherProblems = groupProblems(otherPlaces).filter(({ severity }) => ["fault", "warning"].includes(severity));
  const problems = [
    ...ownProblems.filter(({ severity }) => !["note", "starting"].includes(severity)),
    ...otherProblems,
  ];
  setChildren(getElement("problems"), problems.map(createProblemItem));
  setChildren(getElement("notes"), ownProblems.filter(({ severity }) => severity === "note").map(createProblemItem));
}

function createProblemItem({ kind, severity, headline, detail, places }) {
  const linkedPlaces = places.filter((place) => place !== selectedPlace);
  const links = linkedPlaces
    .slice(0, MAX_LINKED_PLACES)
    .flatMap(({ slug, name }, index) => [
      index ? ", " : ": ",
      createElement("a", { href: `#${slug}`, "data-key": kind + slug }, name),
    ]);
  const remainder = linkedPlaces.length - MAX_LINKED_PLACES;
  return createElement(
    "li",
    { class: "problem", "data-status": severity },
    createIcon(PROBLEM_ICONS[kind] ?? (severity === "note" ? "info" : "warning")),
    createElement(
      "div",
      {},
      createElement("b", {}, headline, links, remainder > 0 && ` and ${remainder} more`),
      createElement("p", {}, kind === "muted" ? `${describeMute(places)} ${detail}` : detail),
    ),
  );
}

// The places that need attention come first.
function renderTiles(isCurrent) {
  const search = getElement("place-search");
  search.hidden = state.places.length < MIN_SEARCHABLE_PLACES;
  const searchText = search.hidden ? "" : search.value.trim().toLowerCase();
  const tiles = state.places
    .filter(({ name }) => name.toLowerCase().includes(searchText))
    .map((place) => [
      place,
      isCurrent ? summarizeStatus(state, place, []) : { status: "starting", headline: "Unknown" },
    ])
    .sort(([, a], [, b]) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status));
  if (tiles.length)
    setChildren(
      getElement("tiles"),
      tiles.map(([place, summary]) => createTile(place, summary)),
    );
  else renderPlaceholder(getElement("tiles"), "No place has that name.");
}

function createTile({ slug, name, source, problems, latest }, { status, headline }) {
  const problemHeadlines = problems
    .filter(({ severity }) => ["fault", "warning"].includes(severity))
    .map((problem) => problem.headline);
  const hasLatestText = latest && !["alarm", "alert"].includes(status);
  return createElement(
    "li",
    {},
    createElement(
      "a",
      { class: "tile", href: `#${slug}`, "data-key": slug, "data-status": status },
      createElement("b", { dir: "auto" }, name),
      createElement(
        "span",
        { class: "tile-status" },
        createIcon(STATUS_ICONS[status]),
        [...new Set([headline, ...problemHeadlines])].join(" · "),
      ),
      hasLatestText && createElement("small", {}, `${latest.title}, ${formatAge(latest.time)}`),
      source !== null && createElement("span", { class: "bar" }, createElement("i", { "data-slug": slug })),
    ),
  );
}

getElement("place-search").addEventListener("input", () => dispatchEvent(new Event("render")));
getElement("test-alert").addEventListener("click", () => {
  sendCommand(
    "test",
    { method: "POST", query: { place: selectedPlace.slug } },
    "A test alert is on its way to every destination.",
  );
});
