// Formats times, durations and counts for display. Ages use the daemon's clock, which stamped the alerts.

let clockOffsetMs = 0;

export function setDaemonTime(unixSeconds) {
  clockOffsetMs = 1000 * unixSeconds - Date.now();
}

export const getAgeSeconds = (time) => (Date.now() + clockOffsetMs - new Date(time)) / 1000;

const clockFormat = new Intl.DateTimeFormat([], { hour: "numeric", minute: "2-digit" });
const dayFormat = new Intl.DateTimeFormat([], { weekday: "short", day: "numeric", month: "short" });
const dayAndYearFormat = new Intl.DateTimeFormat([], { day: "numeric", month: "short", year: "numeric" });

export const formatClockTime = (time) => clockFormat.format(new Date(time));

export function formatDay(time) {
  const [date, today, yesterday] = [new Date(time), new Date(), new Date()];
  yesterday.setDate(today.getDate() - 1);
  if (date.toDateString() === today.toDateString()) return "Today";
  if (date.toDateString() === yesterday.toDateString()) return "Yesterday";
  return (date.getFullYear() === today.getFullYear() ? dayFormat : dayAndYearFormat).format(date);
}

// Omits the date for today.
export function formatTime(time) {
  const day = formatDay(time);
  return day === "Today" ? formatClockTime(time) : `${day}, ${formatClockTime(time)}`;
}

export function formatShortTime(time) {
  const day = formatDay(time);
  return day === "Today" ? formatClockTime(time) : day;
}

export function formatDuration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export function formatAge(time) {
  const seconds = getAgeSeconds(time);
  return seconds < 90 ? "just now" : `${formatDuration(seconds)} ago`;
}

export const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function formatNames(names, maxCount = 3) {
  const uniqueNames = [...new Set(names)];
  const remainder = uniqueNames.length - maxCount;
  return uniqueNames.slice(0, maxCount).join(", ") + (remainder > 0 ? ` and ${remainder} more` : "");
}
