// Summarizes the state of one place or of all, for the header, the overview and the display mode.

import { formatAge, formatCount, formatNames, formatTime, getAgeSeconds } from "./format.js";

const PRIORITIES = ["critical", "high", "normal"];
const SEVERITIES = ["fault", "warning", "starting"];
const CRITICAL_NOTICE_SECONDS = 24 * 3600;
const OTHER_NOTICE_SECONDS = 15 * 60;
const MAX_DISMISSED_IDS = 200;
const STORAGE_KEY = "edgeguard-dismissed";

export const STATUS_ORDER = ["alarm", "alert", "recent", ...SEVERITIES, "ok"];
export const STATUS_ICONS = {
  alarm: "alarm",
  alert: "bell",
  recent: "alarm",
  fault: "warning",
  warning: "warning",
  disconnected: "offline",
  starting: "clock",
  ok: "check",
};

let dismissedIds = [];
try {
  dismissedIds = [...JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]")];
} catch {
  // A browser may refuse storage. Dismissals then last until the page is reloaded.
}

export function dismissAlerts(entries) {
  dismissedIds = [...dismissedIds, ...entries.map(({ alert }) => alert.id)].slice(-MAX_DISMISSED_IDS);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(dismissedIds));
  } catch {
    // As above.
  }
}

// A smoke or CO alarm precedes any sound that the config has also made critical.
const getUrgencyRank = (entry) => (entry.life_safety ? -1 : PRIORITIES.indexOf(entry.priority));
const sortByPriority = (entries) => entries.sort((a, b) => getUrgencyRank(a) - getUrgencyRank(b));

export const listActiveAlerts = (state) => sortByPriority(state.alerts.filter((entry) => entry.sounding));

// The alerts that have ended, but that nobody has dismissed in this browser.
export function listMissedAlerts(state) {
  return sortByPriority(
    state.alerts.filter(({ alert, sounding, mark, priority, end }) => {
      const maxAgeSeconds = priority === "critical" ? CRITICAL_NOTICE_SECONDS : OTHER_NOTICE_SECONDS;
      const isRecent = getAgeSeconds(end ?? alert.time) < maxAgeSeconds;
      return isRecent && !sounding && !mark && !alert.mark && !dismissedIds.includes(alert.id);
    }),
  );
}

export function describeMissedAlerts([entry, ...others]) {
  const remainder = others.length ? `, and ${formatCount(others.length, "other alert")}` : "";
  return `${entry.place_name}, ${formatAge(entry.end ?? entry.alert.time)}${remainder}`;
}

// Returns one entry for each kind of problem, with the `places` that have it. The most severe come first.
export function groupProblems(places, daemonProblems = []) {
  const groups = new Map();
  for (const place of places) {
    for (const problem of place.problems) {
      if (!groups.has(problem.kind)) groups.set(problem.kind, { ...problem, places: [] });
      const group = groups.get(problem.kind);
      group.places.push(place);
      if (group.detail !== problem.detail) group.detail = "";
    }
  }
  const getRank = ({ severity }) => [...SEVERITIES, "note"].indexOf(severity);
  return [...groups.values(), ...daemonProblems.map((problem) => ({ ...problem, places: [] }))].sort(
    (a, b) => getRank(a) - getRank(b),
  );
}

// Returns the `status`, `headline` and `detail` of `place`, or of every place. A tile omits the daemon's problems.
export function summarizeStatus(state, place, daemonProblems = state.problems) {
  const places = place ? [place] : state.places;
  const isInScope = ({ alert }) => !place || alert.place === place.slug;
  const activeAlerts = listActiveAlerts(state).filter(isInScope);
  if (activeAlerts.length) {
    const [{ title, priority, alert }] = activeAlerts;
    const sameAlerts = activeAlerts.filter((entry) => entry.title === title);
    const otherTitles = activeAlerts.map((entry) => entry.title).filter((otherTitle) => otherTitle !== title);
    const detail = `${formatNames(sameAlerts.map((entry) => entry.place_name))}, since ${formatTime(alert.time)}`;
    const remainder = otherTitles.length ? `. Also: ${formatNames(otherTitles)}` : "";
    return { status: priority === "normal" ? "alert" : "alarm", headline: title, detail: detail + remainder };
  }
  const missedAlarms = listMissedAlerts(state).filter((entry) => isInScope(entry) && entry.priority === "critical");
  if (missedAlarms.length) {
    return {
      status: "recent",
      headline: `${missedAlarms[0].title} earlier`,
      detail: describeMissedAlerts(missedAlarms),
    };
  }
  const [problem] = groupProblems(places, daemonProblems).filter(({ severity }) => severity !== "note");
  if (problem) {
    const detail = formatNames(problem.places.map(({ name }) => name)) || problem.detail;
    return { status: problem.severity, headline: problem.headline, detail };
  }
  const headline = places.some(({ source }) => source !== null) ? "Listening" : "Watching";
  const detail = places.length === 1 ? places[0].name : `All ${places.length} places are working`;
  return { status: "ok", headline, detail };
}
