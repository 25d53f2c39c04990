// The controls of the mode and the mute, which the overview and the settings share.

import { sendCommand } from "./api.js";
import { createElement, createIcon, getElement, setChildren, setText } from "./dom.js";
import { formatTime } from "./format.js";

const MODES = [
  ["home", "Home"],
  ["away", "Away"],
  ["night", "Night"],
];

let slugToMute;

// `place` is undefined for every place.
export function renderControls(container, state, place) {
  const modeButtons = MODES.map(([mode, title]) =>
    createElement(
      "button",
      {
        "data-key": mode,
        "aria-pressed": String(mode === state.mode),
        onclick: () => sendCommand("mode", { method: "PUT", body: { mode } }),
      },
      createIcon(mode),
      title,
    ),
  );
  const places = place ? [place] : state.places;
  const mutedPlaces = places.filter((candidate) => candidate.muted_until);
  const attributes = { "data-place": place?.slug, "data-key": "mute" };
  const unmute = () => sendCommand("mute", { method: "DELETE", query: { place: place?.slug } }, "No longer muted.");
  setChildren(container, [
    createElement("div", { class: "segmented", role: "group", "aria-label": "Mode" }, modeButtons),
    mutedPlaces.length < places.length &&
      createElement(
        "button",
        { ...attributes, onclick: () => openMuteDialog(place) },
        createIcon("mute"),
        places.length > 1 ? "Mute all…" : "Mute…",
      ),
    mutedPlaces.length &&
      createElement("button", { ...attributes, class: "primary", onclick: unmute }, createIcon("bell"), "Unmute"),
  ]);
}

export function describeMute(places) {
  return `Until ${formatTime(1000 * Math.max(...places.map((place) => place.muted_until)))}.`;
}

function openMuteDialog(place) {
  slugToMute = place?.slug;
  setText(getElement("mute-title"), `Mute ${place?.name ?? "every place"}?`);
  getElement("mute-dialog").showModal();
}

for (const button of getElement("mute-dialog").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    getElement("mute-dialog").close();
    if (button.value)
      sendCommand("mute", { method: "PUT", query: { place: slugToMute }, body: { minutes: Number(button.value) } });
  });
}
