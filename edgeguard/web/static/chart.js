// The alerts of each day, as stacked bars. Each bar is a radio button, so the arrow keys move between days.

import { createElement, getElement, setChildren, setText } from "./dom.js";
import { formatCount, formatDay } from "./format.js";

// From the bottom of a bar, each with the status that colours it.
const SERIES = [
  ["critical", "alarm"],
  ["high", "high"],
  ["normal", "alert"],
  ["suppressed", "note"],
];

const sumCounts = (counts) => counts.reduce((sum, count) => sum + (count ?? 0), 0);
const countAll = (entry) => sumCounts(SERIES.map(([key]) => entry[key]));
const countRaised = (entry) => countAll(entry) - (entry.suppressed ?? 0);
const formatDate = (day) => formatDay(`${day}T12:00`);

export function renderChart(days, selectedDay, onSelect) {
  const maxCount = Math.max(4, ...days.map(countAll));
  getElement("chart").style.setProperty("--day-count", days.length);
  setChildren(
    getElement("chart"),
    days.map((entry) => createBar(entry, maxCount, onSelect)),
  );
  for (const input of getElement("chart").querySelectorAll("input")) input.checked = input.value === selectedDay;
  setText(
    getElement("chart-title"),
    `${formatCount(sumCounts(days.map(countRaised)), "alert")} in ${days.length} days`,
  );
  setText(getElement("chart-maximum"), maxCount.toLocaleString());
  const axisDays = [days[0], days[days.length >> 1], days.at(-1)];
  setChildren(
    getElement("chart-axis"),
    axisDays.map(({ day }) => createElement("span", {}, formatDate(day))),
  );
}

function createBar(entry, maxCount, onSelect) {
  const description = [
    `${formatDate(entry.day)}: ${formatCount(countRaised(entry), "alert")}`,
    entry.critical && `${entry.critical} critical`,
    entry.suppressed && `${entry.suppressed} suppressed`,
    entry.outages && formatCount(entry.outages, "outage"),
  ]
    .filter(Boolean)
    .join(", ");
  const segments = SERIES.filter(([key]) => entry[key]).map(([key, status]) =>
    createElement("i", { "data-status": status, style: { height: `${(100 * entry[key]) / maxCount}%` } }),
  );
  const attributes = { type: "radio", name: "day", value: entry.day, "data-key": entry.day, "aria-label": description };
  return createElement(
    "label",
    { class: entry.outages ? "has-outage" : undefined, title: description },
    createElement("input", { ...attributes, onchange: () => onSelect(entry.day) }),
    segments,
  );
}
