// The dialog that edits one sound's sensitivity and hours, and shows a threshold's effect on the recent history.

import { fetchJson, sendRequest } from "./api.js";
import { createElement, getElement, setChildren, setText, showToast } from "./dom.js";
import { formatCount } from "./format.js";

export const ALL_HOURS = "00:00-24:00";

const BIN_COUNT = 20;
const MAX_HOUR_RANGES = 8;

const [dialog, slider] = [getElement("rule-editor"), getElement("sensitivity")];

let rule, query, peaks, hasMovedSlider;

// The sensitivity runs from 0 to 99, the opposite way to the threshold.
export const formatSensitivity = (threshold) => String(Math.round(100 * (1 - threshold)));
const getThreshold = () => (hasMovedSlider ? (100 - slider.valueAsNumber) / 100 : rule.threshold);

export async function openRuleEditor(newRule, place, state) {
  [rule, query, peaks, hasMovedSlider] = [newRule, { place: place?.slug }, null, false];
  setText(getElement("rule-title"), rule.title);
  const scopeText = rule.differs ? "The places differ. A value that you change here applies to all." : "In every place";
  setText(getElement("rule-scope"), place ? `In ${place.name}` : state.places.length > 1 ? scopeText : "");
  const hasOtherZone = state.utc_offset_minutes !== -new Date().getTimezoneOffset();
  setText(getElement("hours-zone"), hasOtherZone ? `The hours are in the device's time zone, ${state.time_zone}.` : "");
  setText(getElement("rule-error"), "");
  slider.value = formatSensitivity(rule.threshold);
  getElement("hour-ranges").replaceChildren();
  if (rule.hours !== ALL_HOURS) for (const range of rule.hours.split(", ")) appendHourRange(...range.split("-"));
  updateHourControls();
  getElement("rule-reset").hidden = !rule.is_overridden;
  renderEffect();
  dialog.showModal();
  try {
    const loadedPeaks = await fetchJson(`rules/${rule.label}/peaks`, { query });
    if (rule === newRule) peaks = loadedPeaks;
    renderEffect();
  } catch (error) {
    setText(getElement("effect-text"), error.message);
  }
}

function renderEffect() {
  const threshold = getThreshold();
  setText(getElement("sensitivity-value"), `${slider.value} (threshold ${threshold.toFixed(2)})`);
  const series = peaks
    ? [
        ["note", peaks.near_misses],
        ["alert", peaks.alerts],
        ["warning", peaks.false_alarms],
      ]
    : [];
  // The bins run from the highest score down, as the slider does.
  const getBin = (score) => Math.min(BIN_COUNT - 1, Math.floor((1 - score) * BIN_COUNT));
  const bins = Array.from({ length: BIN_COUNT }, (_, bin) =>
    series.map(([, scores]) => scores.filter((score) => getBin(score) === bin).length),
  );
  const maxCount = Math.max(3, ...bins.map((counts) => counts.reduce((sum, count) => sum + count, 0)));
  setChildren(
    getElement("effect-bins"),
    bins.map((counts) =>
      createElement(
        "span",
        {},
        counts.map(
          (count, index) =>
            count &&
            createElement("i", { "data-status": series[index][0], style: { height: `${(100 * count) / maxCount}%` } }),
        ),
      ),
    ),
  );
  getElement("effect").style.setProperty("--position", `${100 * (1 - threshold)}%`);
  setText(getElement("effect-text"), peaks ? describeEffect(threshold) : "Loading…");
}

function describeEffect(threshold) {
  const countReaching = (scores) => scores.filter((score) => score >= threshold).length;
  const { alerts, false_alarms: falseAlarms, near_misses: nearMisses } = peaks;
  const period = peaks.is_truncated ? "most recent" : `in the last ${peaks.days} days`;
  return [
    alerts.length
      ? `${countReaching(alerts)} of ${formatCount(alerts.length, "alert")} ${period} would still be raised.`
      : `No ${falseAlarms.length ? "other " : ""}alerts in the last ${peaks.days} days.`,
    falseAlarms.length &&
      `${countReaching(falseAlarms)} of ${formatCount(falseAlarms.length, "false alarm")} would reach it.`,
    nearMisses.length &&
      `It would add ${countReaching(nearMisses)} of ${formatCount(nearMisses.length, "recent sound")} that raised no alert.`,
    threshold < peaks.min_near_miss_score && "At this sensitivity, expect many more.",
  ]
    .filter(Boolean)
    .join(" ");
}

function appendHourRange(start, end) {
  const createInput = (text, value) =>
    createElement("input", { type: "time", required: "", "aria-label": text, value: value.replace("24:00", "00:00") });
  const removeRange = () => {
    row.remove();
    updateHourControls();
    getElement("add-hours").focus();
  };
  const removeButton = createElement("button", { type: "button", onclick: removeRange }, "Remove");
  const row = createElement("li", {}, createInput("From", start), "to", createInput("Until", end), removeButton);
  getElement("hour-ranges").append(row);
  return row;
}

function updateHourControls() {
  const rangeCount = getElement("hour-ranges").children.length;
  setText(getElement("hours-summary"), rangeCount ? "Alerts only between these times" : "Alerts at any time of day");
  setText(getElement("add-hours"), rangeCount ? "Add more hours" : "Limit the hours");
  getElement("add-hours").hidden = rangeCount >= MAX_HOUR_RANGES;
}

function getHours() {
  const ranges = [...getElement("hour-ranges").children].map((row) =>
    [...row.querySelectorAll("input")].map((input) => input.value).join("-"),
  );
  return ranges.join(", ") || ALL_HOURS;
}

async function sendChange(options, successText) {
  try {
    await sendRequest(`rules/${rule.label}`, { ...options, query });
    dialog.close();
    dispatchEvent(new Event("command"));
    showToast(successText);
  } catch (error) {
    setText(getElement("rule-error"), error.message);
  }
}

slider.addEventListener("input", () => {
  hasMovedSlider = true;
  renderEffect();
});
getElement("add-hours").addEventListener("click", () => {
  appendHourRange("07:00", "22:00").firstChild.focus();
  updateHourControls();
});
getElement("rule-cancel").addEventListener("click", () => dialog.close());
getElement("rule-reset").addEventListener("click", () =>
  sendChange({ method: "DELETE" }, "The config file applies again."),
);
getElement("rule-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const body = {
    threshold: hasMovedSlider ? getThreshold() : null,
    hours: getHours() === rule.hours ? null : getHours(),
  };
  sendChange({ method: "PUT", body }, rule.enabled_count ? "Saved." : `Saved. “${rule.title}” is still switched off.`);
});
