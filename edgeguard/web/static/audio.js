// The level meter, the spectrogram, and each label's score against its threshold, on one time axis.

import { createElement, getElement, setText } from "./dom.js";

const STEP_COUNT = 80;
const STEP_MS = 256;
const COLUMNS_PER_STEP = 8;
const BAND_COUNT = 64;
const METER_RANGE_DB = 80;
const MIN_COLOR_RANGE = 110; // In units of 0.5 dB. It keeps the noise floor of a quiet room dark.

const COLOR_STOPS = [
  [13, 17, 38],
  [52, 30, 104],
  [137, 44, 128],
  [222, 80, 96],
  [252, 158, 84],
  [253, 246, 190],
];
const PALETTE = Array.from({ length: 256 }, (_, index) => {
  const position = (index / 256) * (COLOR_STOPS.length - 1);
  const [lowColor, highColor] = COLOR_STOPS.slice(Math.floor(position));
  return [...lowColor.map((value, channel) => value + (highColor[channel] - value) * (position % 1)), 255];
});

const reducedMotionQuery = matchMedia("(prefers-reduced-motion: reduce)");

let steps = [];
let scoreRows = [];
let renderedRulesJson = "";
let scoreLabels = [];

export const getLastSequenceNumber = () => steps.at(-1)?.number ?? 0;

// A level is null or undefined while no audio arrives.
export const getLevelFraction = (levelDbfs) => Math.min(1, Math.max(0, 1 + (levelDbfs ?? -Infinity) / METER_RANGE_DB));

export function clearSteps() {
  steps = [];
  renderSteps();
}

export function showRules(rules) {
  if (renderedRulesJson === JSON.stringify(rules)) return;
  renderedRulesJson = JSON.stringify(rules);
  scoreRows = rules.map(createScoreRow);
  const enabledElements = scoreRows.filter((row) => row.rule.enabled).map((row) => row.element);
  const disabledElements = scoreRows.filter((row) => !row.rule.enabled).map((row) => row.element);
  getElement("enabled-sounds").replaceChildren(...enabledElements);
  getElement("disabled-sounds").replaceChildren(...disabledElements);
  getElement("more-sounds").hidden = !disabledElements.length;
  setText(getElement("disabled-summary"), `${disabledElements.length} more, switched off or paused`);
  renderSteps();
}

// `audio` is null or undefined while none arrives. Old audio must not be drawn at the position of the current time.
export function showAudio(audio) {
  getElement("audio-message").hidden = Boolean(audio);
  if (!audio) return steps.length && clearSteps();
  if (!audio.steps.length) return;
  scoreLabels = audio.labels;
  const newSteps = audio.steps.map((step) => ({ ...step, spectrum: decodeBase64(step.spectrum) }));
  const keptSteps = steps.filter(({ number }) => number >= audio.first_number && number < newSteps[0].number);
  steps = [...keptSteps, ...newSteps].slice(-STEP_COUNT);
  renderSteps();
  if (reducedMotionQuery.matches) return;
  const keyframes = { transform: [`translateX(${100 / STEP_COUNT}%)`, "none"] };
  for (const element of document.querySelectorAll(".scrolling")) element.animate(keyframes, STEP_MS);
}

function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

function createScoreRow(rule) {
  const thresholdY = 1 - rule.threshold;
  const [areaPath, latestCell, peakCell] = [createElement("path"), createElement("b"), createElement("span")];
  const thresholdCell = createElement("span", {}, rule.threshold.toFixed(2));
  const svgAttributes = { viewBox: `0 0 ${STEP_COUNT} 1`, preserveAspectRatio: "none" };
  const thresholdLine = createElement("line", { x1: 0, x2: STEP_COUNT, y1: thresholdY, y2: thresholdY });
  const element = createElement(
    "div",
    { class: "row sound", role: "meter", "aria-label": rule.title, "aria-valuemin": 0, "aria-valuemax": 1 },
    createElement("span", { class: "name" }, rule.title),
    createElement(
      "div",
      { class: "plot" },
      createElement("svg", { ...svgAttributes, class: "scrolling" }, areaPath),
      createElement("svg", svgAttributes, thresholdLine),
    ),
    createElement("div", { class: "numbers" }, latestCell, peakCell, thresholdCell),
  );
  return { rule, element, areaPath, latestCell, peakCell };
}

function renderSteps() {
  renderLevel(steps.at(-1)?.level_dbfs);
  renderSpectrogram();
  for (const row of scoreRows) {
    const column = scoreLabels.indexOf(row.rule.label);
    renderScores(row, column < 0 ? [] : steps.map((step) => step.scores[column]));
  }
}

function renderLevel(levelDbfs) {
  const hasLevel = levelDbfs !== undefined;
  setText(getElement("level-number"), hasLevel ? String(Math.round(levelDbfs)).replace("-", "−") : "–");
  getElement("level").setAttribute("aria-valuenow", hasLevel ? Math.round(levelDbfs) : -120);
  getElement("level-bar").style.transform = `scaleX(${getLevelFraction(levelDbfs)})`;
}

function renderScores({ rule, element, areaPath, latestCell, peakCell }, scores) {
  const startX = STEP_COUNT - scores.length + 1;
  const segments = scores.map((score, index) => `L${startX + index} ${(1 - score).toFixed(3)}`).join("");
  areaPath.setAttribute("d", scores.length ? `M${startX} 1${segments}H${STEP_COUNT + 1}V1` : "");
  const [latestScore, peakScore] = [scores.at(-1) ?? 0, Math.max(0, ...scores)];
  setText(latestCell, scores.length ? latestScore.toFixed(2) : "–");
  setText(peakCell, scores.length ? peakScore.toFixed(2) : "–");
  element.classList.toggle("above-threshold", rule.enabled && latestScore >= rule.threshold);
  element.classList.toggle("peak-above-threshold", rule.enabled && peakScore >= rule.threshold);
  element.setAttribute("aria-valuenow", latestScore);
  const valueText = `${latestCell.textContent}, peak ${peakCell.textContent}, threshold ${rule.threshold}`;
  element.setAttribute("aria-valuetext", valueText);
}

function renderSpectrogram() {
  const canvas = getElement("spectrogram");
  const width = STEP_COUNT * COLUMNS_PER_STEP;
  if (canvas.width !== width) Object.assign(canvas, { width, height: BAND_COUNT });
  const image = new ImageData(width, BAND_COUNT);
  const [minLevel, levelRange] = computeColorScale();
  steps.forEach(({ spectrum }, stepIndex) => {
    const startX = (STEP_COUNT - steps.length + stepIndex) * COLUMNS_PER_STEP;
    spectrum.forEach((level, cellIndex) => {
      const colorIndex = Math.min(255, Math.max(0, Math.round((255 * (level - minLevel)) / levelRange)));
      const [x, y] = [startX + Math.floor(cellIndex / BAND_COUNT), BAND_COUNT - 1 - (cellIndex % BAND_COUNT)];
      image.data.set(PALETTE[colorIndex], 4 * (y * width + x));
    });
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The scale runs from the 10th percentile of the visible levels to their maximum, so it suits any microphone gain.
function computeColorScale() {
  const histogram = new Uint32Array(256);
  for (const { spectrum } of steps) for (const level of spectrum) histogram[level]++;
  const cellCount = steps.reduce((count, { spectrum }) => count + spectrum.length, 0);
  let cumulativeCount = 0;
  const minLevel = histogram.findIndex((count) => (cumulativeCount += count) >= cellCount / 10);
  return [minLevel, Math.max(MIN_COLOR_RANGE, histogram.findLastIndex(Boolean) - minLevel)];
}
