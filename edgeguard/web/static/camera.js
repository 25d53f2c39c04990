// A camera's annotated image, and its three scores.

import { fetchBlobUrl } from "./api.js";
import { createElement, getElement, setChildren, setText } from "./dom.js";

const SCORE_TITLES = { sound: "Sound", visual: "Visual", fused: "Fused" };

const image = getElement("camera-image");

let latestPreview = null;
let displayedSequenceNumber = null;
let isLoading = false;

// `scores` is null or undefined while the daemon has no recent image.
export function showCamera(place, scores) {
  const [slug, error] = [place?.slug, place?.problems.find(({ kind }) => kind === "blind")?.detail];
  getElement("camera").hidden = !place?.has_camera && !scores;
  if (latestPreview?.slug !== slug || !scores) image.hidden = true;
  latestPreview = scores && { slug, sequenceNumber: scores.number };
  const message = error ? `The camera cannot see. ${error}` : scores ? "" : "Waiting for an image…";
  setText(getElement("camera-message"), message);
  const meters = Object.keys(SCORE_TITLES)
    .filter((name) => scores && scores[name] !== null)
    .map((name) => createScoreMeter(SCORE_TITLES[name], scores[name], name === "fused" ? scores.threshold : null));
  setChildren(getElement("camera-scores"), meters);
  const isOutdated = latestPreview && (latestPreview.sequenceNumber !== displayedSequenceNumber || image.hidden);
  if (isOutdated && !isLoading) loadImage(latestPreview);
}

// Only one request is in flight, so a slow network drops frames instead of adding latency.
async function loadImage({ slug, sequenceNumber }) {
  isLoading = true;
  try {
    const url = await fetchBlobUrl(`pictures/${slug}`);
    URL.revokeObjectURL(image.src);
    image.src = url;
    image.hidden = latestPreview?.slug !== slug;
    displayedSequenceNumber = sequenceNumber;
  } catch {
    image.hidden = true;
  }
  isLoading = false;
}

function createScoreMeter(title, score, threshold) {
  const [bar, thresholdMarker] = [createElement("i"), threshold !== null && createElement("u")];
  bar.style.transform = `scaleX(${score})`;
  if (thresholdMarker) thresholdMarker.style.left = `${100 * threshold}%`;
  const className = thresholdMarker && score >= threshold ? "camera-score above-threshold" : "camera-score";
  return createElement(
    "div",
    { class: className, role: "meter", "aria-label": title, "aria-valuenow": score, "aria-valuemax": 1 },
    createElement("p", {}, title, createElement("b", {}, score.toFixed(2))),
    createElement("div", { class: "bar" }, bar, thresholdMarker),
  );
}
