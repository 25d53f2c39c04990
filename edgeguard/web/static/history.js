// The timeline of all places, with its filters, its chart and the marks. The filters are in the URL.

import { createMarkRow, createTimelineRows, renderPlaceholder } from "./alerts.js";
import { createLoader, fetchJson } from "./api.js";
import { renderChart } from "./chart.js";
import { getElement, setChildren, setOptions, setText, showToast } from "./dom.js";
import { formatCount } from "./format.js";

const PAGE_ITEM_COUNT = 50;
const MAX_REFRESHED_ITEMS = 500;
const OUTAGE_LABEL = "-outage";
const CHART_DAY_COUNTS = [7, 30, 90, 365];
const NO_MARKS_HINT =
  "None. If a harmless sound raises an alert, press “False alarm”, and sounds like it will be " +
  "suppressed. Smoke and CO alarms never are.";

let filter = {};
let page, chart, marks;
let limit = PAGE_ITEM_COUNT;

const loadTimeline = createLoader("timeline", (value, error) => {
  page = value;
  if (page) return renderTimeline();
  renderPlaceholder(getElement("timeline"), error?.message ?? "Loading…");
  getElement("older-items").hidden = true;
});
// The previous chart stays until the next has loaded, so that the filters keep their options and the focus.
const loadChart = createLoader("chart", (value) => {
  chart = value ?? chart;
  if (value) renderFilters();
});
const loadMarks = createLoader("marks", (value, error) => {
  marks = value;
  if (marks) renderMarks();
  else renderPlaceholder(getElement("marks"), error?.message ?? "Loading…");
});

export function renderHistory(state, { query }) {
  const newFilter = Object.fromEntries(["place", "label", "day", "days"].map((key) => [key, query.get(key) ?? ""]));
  const { place, label, day, days } = newFilter;
  if (place !== filter.place || label !== filter.label || day !== filter.day) limit = PAGE_ITEM_COUNT;
  const version = [state.run, state.history_version];
  const dayCounts = CHART_DAY_COUNTS.filter((_, index) => !index || CHART_DAY_COUNTS[index - 1] < state.keep_days);
  const defaultDays = dayCounts.includes(30) ? "30" : "7";
  setOptions(
    getElement("filter-days"),
    dayCounts.map((count) => [String(count), `${count} days`]),
    days || defaultDays,
  );
  if (day !== filter.day) getElement("filter-day").value = day;
  filter = newFilter;
  // A refresh would replace a longer list with its first part.
  if (limit <= MAX_REFRESHED_ITEMS) loadTimeline({ place, label, day, limit }, version);
  loadChart({ place, label, days: getElement("filter-days").value }, [...version, new Date().getHours()]);
  loadMarks({}, version);
  const hasOtherZone = state.utc_offset_minutes !== -new Date().getTimezoneOffset();
  const zoneText = hasOtherZone ? ` The chart's days are in the device's time zone, ${state.time_zone}.` : "";
  setText(getElement("history-hint"), `Alerts are kept for ${formatCount(state.keep_days, "day")}.${zoneText}`);
  getElement("clear-filters").hidden = !place && !label && !day;
  if (chart) renderFilters();
  if (page) renderTimeline();
  if (marks) renderMarks();
}

function setFilter(changes) {
  const entries = Object.entries({ ...filter, ...changes }).filter(([, value]) => value);
  location.replace(`#/history?${new URLSearchParams(entries)}`);
}

function renderFilters() {
  const includeSelection = (options, value) =>
    options.some(([key]) => key === value) ? options : [...options, [value, value]];
  const labelOptions = [["", "Every sound"], ...chart.labels, [OUTAGE_LABEL, "Outages"]];
  setOptions(
    getElement("filter-place"),
    includeSelection([["", "Every place"], ...chart.places], filter.place),
    filter.place,
  );
  setOptions(getElement("filter-label"), includeSelection(labelOptions, filter.label), filter.label);
  renderChart(chart.days, filter.day, (day) => setFilter({ day }));
}

function renderTimeline() {
  const hasFilter = filter.place || filter.label || filter.day;
  if (page.items.length) setChildren(getElement("timeline"), createTimelineRows(page.items, true));
  else renderPlaceholder(getElement("timeline"), hasFilter ? "Nothing matches these filters." : "No alerts yet.");
  getElement("older-items").hidden = !page.cursor;
}

function renderMarks() {
  if (marks.length) setChildren(getElement("marks"), marks.map(createMarkRow));
  else renderPlaceholder(getElement("marks"), NO_MARKS_HINT);
}

async function showOlderItems() {
  limit += PAGE_ITEM_COUNT;
  if (limit <= MAX_REFRESHED_ITEMS) return dispatchEvent(new Event("render"));
  const previousPage = page;
  try {
    const olderPage = await fetchJson("timeline", {
      query: { ...filter, cursor: page.cursor, limit: PAGE_ITEM_COUNT },
    });
    if (page !== previousPage) return;
    page = { items: [...page.items, ...olderPage.items], cursor: olderPage.cursor };
    renderTimeline();
  } catch (error) {
    showToast(error.message);
  }
}

for (const key of ["place", "label", "day", "days"]) {
  getElement(`filter-${key}`).addEventListener("change", ({ target }) => setFilter({ [key]: target.value }));
}
getElement("clear-filters").addEventListener("click", () => {
  setFilter({ place: "", label: "", day: "" });
  getElement("filter-place").focus();
});
getElement("older-items").addEventListener("click", showOlderItems);
