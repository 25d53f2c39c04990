// The settings of one place or of all: the mode, the mute, and each sound's switch.

import { createLoader, sendCommand } from "./api.js";
import { renderControls } from "./controls.js";
import { createElement, createIcon, getElement, setChildren, setOptions, setText } from "./dom.js";
import { ALL_HOURS, formatSensitivity, openRuleEditor } from "./rule-editor.js";

const GROUPS = [
  ["Smoke and CO", (rule) => rule.is_locked, "No mode, hours or mute affects them. Only the config file changes them."],
  ["Your sounds", (rule) => rule.kind === "custom"],
  ["Safety and noise", (rule) => rule.kind === "built_in" && !rule.is_locked],
  ["Household", (rule) => rule.kind === "household"],
  ["Other sounds", (rule) => rule.kind === "audioset"],
  ["Camera", (rule) => rule.kind === "camera"],
];

let state, place, rules;

const loadRules = createLoader("rules", (value, error) => {
  rules = value;
  setText(getElement("rules-message"), value ? "" : (error?.message ?? "Loading…"));
  renderRules();
});

export function renderSettings(newState, { query }) {
  state = newState;
  place = state.places.find(({ slug }) => slug === query.get("place"));
  setOptions(
    getElement("settings-place"),
    [["", "Every place"], ...state.places.map(({ slug, name }) => [slug, name])],
    place?.slug ?? "",
  );
  getElement("settings-scope").hidden = state.places.length === 1;
  renderControls(getElement("settings-controls"), state, state.places.length === 1 ? state.places[0] : place);
  loadRules({ place: place?.slug }, [state.run, state.settings_version]);
}

function renderRules() {
  GROUPS.forEach(([title, isMember, hint], index) => {
    const section =
      getElement("rules").children[index] ??
      getElement("rules").appendChild(
        createElement(
          "section",
          { class: "card", "aria-label": title },
          createElement(
            "div",
            { class: "heading" },
            createElement("h2", { tabindex: -1 }, title),
            hint && createElement("p", {}, hint),
          ),
          createElement("ul", { class: "rule-list" }),
        ),
      );
    const members = rules?.filter(isMember) ?? [];
    section.hidden = !members.length;
    setChildren(section.lastChild, members.map(createRuleRow));
  });
}

function describeRule(rule) {
  if (!rule.enabled_count) return "Off";
  const parts = [
    rule.enabled_count < rule.place_count && `On in ${rule.enabled_count} of ${rule.place_count} places`,
    rule.differs ? "Settings differ between places" : `Sensitivity ${formatSensitivity(rule.threshold)}`,
    !rule.differs && rule.hours !== ALL_HOURS && rule.hours.replaceAll("-", "–"),
    !rule.differs && rule.modes.length < 3 && `only in mode ${rule.modes.join(" or ")}`,
    rule.is_paused && "paused now",
  ];
  return parts.filter(Boolean).join(" · ");
}

function createRuleRow(rule) {
  const { label, title } = rule;
  const isEnabled = rule.enabled_count === rule.place_count;
  const query = { place: place?.slug };
  const controls = rule.is_locked
    ? [createElement("span", { class: "locked" }, createIcon("lock"), rule.enabled_count ? "Always on" : "Off")]
    : [
        createElement(
          "button",
          {
            "data-key": `adjust ${label}`,
            "aria-label": `Adjust ${title}`,
            // An unchanged row is kept, so its `rule` may be older than the list's.
            onclick: () =>
              openRuleEditor(
                rules.find((candidate) => candidate.label === label),
                place,
                state,
              ),
          },
          "Adjust",
        ),
        createElement("button", {
          class: rule.enabled_count && !isEnabled ? "switch mixed" : "switch",
          role: "switch",
          "data-key": `switch ${label}`,
          "aria-label": title,
          "aria-checked": String(isEnabled),
          onclick: () => sendCommand(`rules/${label}`, { method: "PUT", query, body: { enabled: !isEnabled } }),
        }),
      ];
  return createElement(
    "li",
    { class: "rule", "data-place": place?.slug },
    createElement("div", {}, createElement("b", { dir: "auto" }, title), createElement("p", {}, describeRule(rule))),
    controls,
  );
}

getElement("settings-place").addEventListener("change", ({ target }) =>
  location.replace(`#/settings?place=${target.value}`),
);
