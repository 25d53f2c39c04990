// The display mode, for a bedside phone or a wall tablet. It is dark while all is well.

import { createIcon, getElement, setChildren, setText } from "./dom.js";
import { formatClockTime, formatNames } from "./format.js";
import {
  STATUS_ICONS,
  describeMissedAlerts,
  dismissAlerts,
  groupProblems,
  listActiveAlerts,
  listMissedAlerts,
} from "./status.js";

// A restart of the daemon or a lapse of the Wi-Fi is shown at once, but should not wake anyone.
const DISCONNECTION_GRACE_MS = 20000;
const SIGNAL_INTERVAL_MS = 2000;
const BEEP_FREQUENCY_HZ = 520;

const view = getElement("display-view");

let signalTimerId = null;
let wakeLock = null;
let audioContext;
let hasSound = true;
let causes = [];
let silencedCauses = [];
let missedAlerts = [];

const isSignalling = () => causes.some((cause) => !silencedCauses.includes(cause));

export function renderDisplay(state, _, overallSummary) {
  if (signalTimerId === null) openDisplay();
  const isCurrent = state && overallSummary.status !== "disconnected";
  const activeAlerts = isCurrent ? listActiveAlerts(state) : [];
  const problems = isCurrent
    ? groupProblems(state.places, state.problems).filter(({ severity }) => severity !== "note")
    : [];
  missedAlerts = isCurrent && !activeAlerts.length ? listMissedAlerts(state) : [];
  const { status, headline, detail } =
    missedAlerts.length && overallSummary.status !== "recent"
      ? { status: "missed", headline: missedAlerts[0].title, detail: describeMissedAlerts(missedAlerts) }
      : overallSummary;
  const isLost = performance.now() - overallSummary.since > DISCONNECTION_GRACE_MS;
  // A test alert ends at once, so it signals until it is dismissed.
  const signalledAlerts = [...activeAlerts, ...missedAlerts.filter(({ alert }) => alert.test)];
  causes = isLost ? [`lost at ${overallSummary.since}`] : signalledAlerts.map(({ alert }) => alert.id);
  view.dataset.display = status;
  view.classList.toggle("flashing", isSignalling());
  setChildren(getElement("display-icon"), [createIcon(STATUS_ICONS[status] ?? "bell")]);
  setText(getElement("display-clock"), formatClockTime(Date.now()));
  setText(getElement("display-headline"), headline);
  setText(getElement("display-detail"), detail);
  setText(
    getElement("display-problems"),
    problems
      .filter((problem) => problem.headline !== headline)
      .map(describeProblem)
      .join(". "),
  );
  getElement("display-silence").hidden = !isSignalling() || missedAlerts.length > 0;
  getElement("display-dismiss").hidden = !missedAlerts.length;
  getElement("display-reload").hidden = !overallSummary.needsReload;
  renderOptions();
}

function describeProblem({ headline, places }) {
  return places.length ? `${headline}: ${formatNames(places.map(({ name }) => name))}` : headline;
}

export function closeDisplay() {
  if (signalTimerId === null) return;
  clearInterval(signalTimerId);
  signalTimerId = null;
  wakeLock?.release();
  if (document.fullscreenElement) document.exitFullscreen();
}

function openDisplay() {
  signalTimerId = setInterval(playSignal, SIGNAL_INTERVAL_MS);
  requestWakeLock();
  if (!navigator.userActivation?.isActive) return;
  enableSound();
  enterFullScreen();
}

function renderOptions() {
  getElement("display-sound").setAttribute("aria-pressed", hasSound);
  setText(getElement("display-sound"), hasSound ? "Sound is on" : "Sound is off");
  getElement("display-full-screen").hidden = !document.fullscreenEnabled || Boolean(document.fullscreenElement);
  setText(
    getElement("display-hint"),
    [
      hasSound && audioContext?.state !== "running" && "Tap the screen once, so that it can make a sound.",
      (!wakeLock || wakeLock.released) &&
        "This browser cannot keep the screen on here. Turn off the device's automatic lock.",
    ]
      .filter(Boolean)
      .join(" "),
  );
}

// The browser grants it only over HTTPS or on localhost, and releases it whenever the tab is hidden.
async function requestWakeLock() {
  if (signalTimerId === null || document.hidden || (wakeLock && !wakeLock.released)) return;
  wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
  if (signalTimerId === null) wakeLock?.release();
}

// The browser allows these two only after a tap or a key press.
function enableSound() {
  audioContext ??= new AudioContext();
  audioContext.resume();
}

function enterFullScreen() {
  if (document.fullscreenEnabled) document.documentElement.requestFullscreen().catch(() => {});
}

function playSignal() {
  if (!isSignalling()) return;
  if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.([600, 200, 600]);
  if (!hasSound || audioContext?.state !== "running") return;
  // One beep every two seconds is not the rhythm of any alarm, which a microphone nearby would then keep detecting.
  const oscillator = new OscillatorNode(audioContext, { type: "triangle", frequency: BEEP_FREQUENCY_HZ });
  const envelope = new GainNode(audioContext);
  envelope.gain.setTargetAtTime(0, audioContext.currentTime + 0.1, 0.25);
  oscillator.connect(envelope).connect(audioContext.destination);
  oscillator.start();
  oscillator.stop(audioContext.currentTime + 1.5);
}

function addButtonAction(id, action) {
  getElement(id).addEventListener("click", () => {
    action();
    dispatchEvent(new Event("render"));
  });
}

addButtonAction("display-silence", () => (silencedCauses = causes));
addButtonAction("display-dismiss", () => dismissAlerts(missedAlerts));
addButtonAction("display-sound", () => (hasSound = !hasSound));
addButtonAction("display-full-screen", enterFullScreen);
addButtonAction("display-reload", () => location.reload());
for (const type of ["click", "keydown"]) {
  view.addEventListener(type, () => {
    enableSound();
    requestWakeLock();
  });
}
document.addEventListener("visibilitychange", requestWakeLock);
