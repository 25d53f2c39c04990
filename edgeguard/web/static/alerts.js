// The rows of alerts, outages and marks, and their buttons.

import { fetchBlobUrl, sendCommand } from "./api.js";
import { askForConfirmation, createElement, createIcon, setChildren, showToast } from "./dom.js";
import { formatClockTime, formatCount, formatDay, formatDuration, formatShortTime, formatTime } from "./format.js";
import { addClipExample } from "./teach.js";

const SCORE_TITLES = new Map(
  Object.entries({
    nets: "Classifier",
    waveform: "Waveform model",
    mfcc: "MFCC model",
    cadence: "Alarm rhythm",
    level: "Loudness",
    second_opinion: "Second opinion",
    custom: "Taught sound",
    camera: "Camera",
    visual: "Visual",
    sound: "Sound",
    fused: "Fused",
  }),
);
const OUTAGE_TITLES = { microphone: "Could not hear", camera: "Could not see", daemon: "Not running" };
const ONGOING_OUTAGE_TITLES = { microphone: "Cannot hear", camera: "Cannot see" };

const player = new Audio();
const expandedIds = new Set();

let playback = null;

export function renderPlaceholder(list, text) {
  setChildren(list, [createElement("li", { class: "empty" }, text)]);
}

// With `hasDayHeadings`, each day starts with a heading, and the rows show only the time.
export function createTimelineRows(items, hasDayHeadings = false) {
  let previousDay;
  return items.flatMap((item) => {
    const time = item.outage ? (item.outage.end ?? item.outage.start) : item.alert.time;
    const day = item.ongoing ? "Now" : formatDay(time);
    const heading =
      hasDayHeadings && day !== previousDay && createElement("li", { class: "day" }, createElement("h3", {}, day));
    previousDay = day;
    const timeElement = createTime(time, hasDayHeadings && !item.ongoing ? formatClockTime : formatShortTime);
    return [heading, item.outage ? createOutageRow(item, timeElement) : createAlertRow(item, timeElement)];
  });
}

export function createMarkRow(entry) {
  const text = entry.void
    ? "It is from an earlier model, or is damaged, and suppresses nothing. Mark the sound when it next alerts."
    : `It has suppressed ${formatCount(entry.suppressed, "alert")}.`;
  return createRow(
    {
      status: entry.void ? "warning" : "note",
      icon: "mute",
      title: entry.title,
      placeName: entry.place_name,
      tag: entry.void && "Void",
    },
    createTime(entry.alert.time, formatShortTime),
    createElement("p", {}, text),
    createElement("div", { class: "actions" }, entry.clip && createPlayButton(entry), createUndoButton(entry)),
  );
}

const createTime = (time, format) => createElement("time", { datetime: time, title: formatTime(time) }, format(time));

function createRow({ status, icon, title, placeName, tag }, timeElement, ...children) {
  return createElement(
    "li",
    { class: "item", "data-status": status },
    createElement("span", { class: "item-icon" }, createIcon(icon)),
    createElement(
      "div",
      { class: "item-header" },
      createElement("b", { dir: "auto" }, title),
      createElement("bdi", {}, placeName),
      tag && createElement("span", { class: "tag" }, tag),
    ),
    timeElement,
    createElement("div", { class: "item-body" }, ...children),
  );
}

function createOutageRow({ outage, place_name: placeName, explanation, duration, ongoing }, timeElement) {
  const title = (ongoing ? ONGOING_OUTAGE_TITLES : OUTAGE_TITLES)[outage.source];
  const tag = ongoing ? "Now" : duration !== null && formatDuration(duration);
  const periodText = outage.end && ` From ${formatTime(outage.start)} to ${formatTime(outage.end)}.`;
  const countText = outage.interruption_count > 1 && ` It failed ${outage.interruption_count} times.`;
  const icon = { microphone: "deaf", camera: "camera", daemon: "offline" }[outage.source];
  return createRow(
    { status: "fault", icon, title, placeName, tag },
    timeElement,
    createElement("p", {}, explanation, periodText, countText),
  );
}

function createAlertRow(entry, timeElement) {
  const { alert, mark, priority, duration } = entry;
  const tag = alert.mark
    ? "Suppressed"
    : mark
      ? "False alarm"
      : entry.sounding
        ? "Now"
        : duration >= 1 && formatDuration(duration);
  const status = alert.mark || mark ? "note" : { critical: "alarm", high: "high", normal: "alert" }[priority];
  const icon = alert.mark || mark ? "mute" : { critical: "alarm", high: "warning", normal: "bell" }[priority];
  const suppressionText =
    alert.mark &&
    (mark
      ? `Not sent: it sounds like the false alarm of ${formatTime(mark.time)}.`
      : "Not sent: it sounded like a false alarm that is no longer marked.");
  const isExpanded = expandedIds.has(alert.id);
  const detailsButton = createButton("Details", "details", entry, () => toggleDetails(alert.id));
  detailsButton.replaceChildren(createIcon("chevron"));
  detailsButton.setAttribute("aria-expanded", isExpanded);
  detailsButton.title = "Details";
  const peakText =
    !alert.test && !entry.sounding && createElement("span", { class: "peak" }, `Peak ${entry.peak_score.toFixed(2)}`);
  return createRow(
    { status, icon, title: entry.title, placeName: entry.place_name, tag },
    timeElement,
    createElement(
      "div",
      { class: "summary" },
      createElement("p", {}, `${entry.explanation}. `, peakText),
      !alert.test && detailsButton,
    ),
    alert.caption && createElement("p", { class: "caption" }, alert.caption),
    suppressionText && createElement("p", {}, suppressionText),
    createElement(
      "div",
      { class: "actions" },
      entry.clip && createPlayButton(entry),
      mark
        ? createUndoButton(entry)
        : entry.markable && !alert.mark && createButton("False alarm", "mark", entry, () => addMark(entry)),
    ),
    isExpanded && createDetails(entry),
  );
}

function createDetails(entry) {
  const { alert } = entry;
  const rows = [
    ["Started", new Date(alert.time).toLocaleString()],
    !entry.sounding && ["Peak score", entry.peak_score.toFixed(2)],
    ...Object.entries(alert.scores).map(([name, score]) => [
      `${SCORE_TITLES.get(name) ?? name}, at the start`,
      score.toFixed(2),
    ]),
    alert.level_dbfs !== undefined && ["Level", `${Math.round(alert.level_dbfs)} dBFS`],
  ];
  const teachSound = () => addClipExample(alert.id, `${entry.title}, ${formatTime(alert.time)}`);
  return createElement(
    "div",
    { class: "details" },
    createElement(
      "dl",
      {},
      rows.filter(Boolean).flatMap(([term, value]) => [createElement("dt", {}, term), createElement("dd", {}, value)]),
    ),
    createElement("p", {}, alert.reason),
    entry.clip &&
      createElement(
        "div",
        { class: "actions" },
        createButton("Teach a sound from this clip", "teach", entry, teachSound),
      ),
  );
}

function toggleDetails(alertId) {
  if (!expandedIds.delete(alertId)) expandedIds.add(alertId);
  dispatchEvent(new Event("render"));
}

function createButton(text, action, { alert, title }, onclick, icon) {
  const attributes = {
    "data-key": `${action} ${alert.id}`,
    "aria-label": `${text}: ${title}, ${formatTime(alert.time)}`,
    onclick,
  };
  return createElement("button", attributes, icon && createIcon(icon), text);
}

async function addMark({ alert, title }) {
  const text =
    `Sounds very like this one will no longer raise “${title}”, in any place. Mark it only if it was a ` +
    "different, harmless sound. You can undo this at any time.";
  if (!(await askForConfirmation("Mark as a false alarm?", text, "Mark it"))) return;
  sendCommand(`marks/${alert.id}`, { method: "PUT" }, "Marked. Suppressed alerts will still be listed.");
}

function createUndoButton(entry) {
  return createButton("Undo mark", "mark", entry, async () => {
    const text = `The sound of ${formatTime(entry.mark.time)} will raise “${entry.title}” again.`;
    if (!(await askForConfirmation("Undo this mark?", text, "Undo it"))) return;
    sendCommand(`marks/${entry.mark.id}`, { method: "DELETE" }, "The mark is gone.");
  });
}

// The daemon sends a clip only when it is complete, so the button of a new alert waits for a few seconds.
function createPlayButton(entry) {
  const alertId = entry.alert.id;
  const text = playback?.alertId !== alertId ? "Play" : playback.isLoading ? "Loading…" : "Stop";
  return createButton(text, "play", entry, () => togglePlayback(alertId), text === "Play" ? "play" : "stop");
}

function setPlayback(newPlayback) {
  playback = newPlayback;
  dispatchEvent(new Event("render"));
}

async function togglePlayback(alertId) {
  player.pause();
  if (playback?.alertId === alertId) return setPlayback(null);
  setPlayback({ alertId, isLoading: true });
  try {
    const url = await fetchBlobUrl(`clips/${alertId}`);
    if (playback?.alertId !== alertId) return URL.revokeObjectURL(url);
    URL.revokeObjectURL(player.src);
    player.src = url;
    setPlayback({ alertId });
    await player.play();
  } catch (error) {
    if (playback?.alertId !== alertId) return;
    showToast(`The clip cannot be played. ${error.message}`);
    setPlayback(null);
  }
}

player.addEventListener("ended", () => setPlayback(null));
