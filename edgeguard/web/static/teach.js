// "Teach a sound": collects examples from a place's microphone or from clips, and lists the taught sounds.

import { createLoader, fetchJson, sendCommand } from "./api.js";
import { askForConfirmation, createElement, createIcon, getElement, setChildren, setOptions, setText } from "./dom.js";
import { formatCount } from "./format.js";

const TEACHING_TIMEOUT_MS = 130000;

let catalog;
let examples = [];
let isBusy = false;

const loadCatalog = createLoader("sounds", (value, error) => {
  catalog = value;
  if (error) showMessage(error.message, "fault");
  if (!catalog) return;
  setOptions(getElement("teach-target"), [["", "A new sound with this name"], ...catalog.targets]);
  const rows = catalog.sounds.map(createSoundRow);
  setChildren(getElement("taught-sounds"), rows.length ? rows : [createElement("li", { class: "empty" }, "None yet.")]);
  renderExamples();
});

export function renderTeaching(state) {
  const places = state.places.filter(({ source }) => source !== null);
  setOptions(
    getElement("teach-place"),
    places.map(({ slug, name }) => [slug, name]),
  );
  getElement("teach-place").parentElement.hidden = places.length === 1;
  getElement("teach-clip-hint").hidden = !state.clips_on;
  loadCatalog({}, [state.run, state.settings_version]);
}

export function addClipExample(alertId, description) {
  location.hash = "#/teach";
  addExample({ type: "clip", alert_id: alertId }, `Clip of ${description}`, "Reading the clip…");
}

function showMessage(text, status = "note") {
  setText(getElement("teach-message"), text);
  getElement("teach-message").dataset.status = status;
}

async function runExclusively(progressText, task) {
  if (isBusy) return;
  isBusy = true;
  showMessage(progressText);
  renderExamples();
  try {
    await task();
  } catch (error) {
    showMessage(error.message, "fault");
  }
  isBusy = false;
  renderExamples();
}

function addExample(source, description, progressText) {
  return runExclusively(progressText, async () => {
    if (examples.length >= catalog?.max_examples)
      throw new Error("That is enough examples. Remove one to add another.");
    const progress =
      source.seconds &&
      getElement("record-progress").animate({ transform: ["scaleX(0)", "scaleX(1)"] }, 1000 * source.seconds);
    try {
      examples.push({ ...(await fetchJson("recordings", { method: "POST", body: { source } })), description });
    } finally {
      progress?.cancel();
    }
    showMessage(`Example ${examples.length} is added.`, "ok");
  });
}

// A disabled button would lose the focus, so these only announce that they are unavailable.
function renderExamples() {
  setChildren(getElement("examples"), examples.map(createExampleRow));
  const missingCount = (catalog?.min_examples ?? 1) - examples.length;
  setText(
    getElement("example-count"),
    missingCount > 0 ? `${formatCount(missingCount, "more example")} needed` : formatCount(examples.length, "example"),
  );
  getElement("record").setAttribute("aria-disabled", isBusy);
  getElement("teach").setAttribute("aria-disabled", isBusy || missingCount > 0);
}

function createExampleRow({ id, envelope, description }, index) {
  const maxPeak = Math.max(0.01, ...envelope);
  const bars = envelope.map(
    (peak, x) => `M${x + 0.5} ${(-0.03 - peak / maxPeak).toFixed(2)}V${(0.03 + peak / maxPeak).toFixed(2)}`,
  );
  const removeExample = () => {
    examples = examples.filter((example) => example.id !== id);
    renderExamples();
    sendCommand(`recordings/${id}`, { method: "DELETE" });
  };
  const svgAttributes = {
    class: "envelope",
    viewBox: `0 -1.1 ${envelope.length} 2.2`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  };
  return createElement(
    "li",
    { class: "rule" },
    createElement("div", {}, createElement("b", {}, `Example ${index + 1}`), createElement("p", {}, description)),
    createElement("svg", svgAttributes, createElement("path", { d: bars.join("") })),
    createElement(
      "button",
      { type: "button", "data-key": id, "aria-label": `Remove example ${index + 1}`, onclick: removeExample },
      "Remove",
    ),
  );
}

function createSoundRow({ name, title, target, is_locked: isLocked }) {
  const removeSound = async () => {
    if (
      !(await askForConfirmation(
        `Remove “${title}”?`,
        "Its examples are deleted, and it raises no more alerts.",
        "Remove it",
      ))
    )
      return;
    sendCommand(`sounds/${name}`, { method: "DELETE" }, `“${title}” is removed.`);
  };
  return createElement(
    "li",
    { class: "rule" },
    createElement(
      "div",
      {},
      createElement("b", { dir: "auto" }, title),
      target && createElement("p", {}, `Raises “${target}”`),
    ),
    isLocked
      ? createElement("span", { class: "locked" }, createIcon("lock"), "Locked")
      : createElement("button", { "data-key": name, "aria-label": `Remove ${title}`, onclick: removeSound }, "Remove"),
  );
}

getElement("record").addEventListener("click", () => {
  const [select, seconds] = [getElement("teach-place"), Number(getElement("teach-seconds").value)];
  if (!select.value) return showMessage("No place has a microphone.", "fault");
  const source = { type: "microphone", place: select.value, seconds };
  addExample(source, `${select.selectedOptions[0].text}, ${seconds} s`, "Recording. Make the sound now.");
});
getElement("teach-form").addEventListener("submit", (event) => {
  event.preventDefault();
  runExclusively("Learning the sound…", async () => {
    const body = {
      name: getElement("teach-name").value,
      target_label: getElement("teach-target").value || null,
      recordings: examples.map(({ id }) => id),
    };
    const isTaken = catalog?.sounds.some(({ title }) => title.toLowerCase() === body.name.trim().toLowerCase());
    if (
      isTaken &&
      !(await askForConfirmation(`Replace “${body.name}”?`, "Its earlier examples are deleted.", "Replace it"))
    )
      return showMessage("");
    const { title, warnings } = await fetchJson("sounds", { method: "POST", body, timeoutMs: TEACHING_TIMEOUT_MS });
    examples = [];
    getElement("teach-name").value = "";
    const advice = body.target_label
      ? "It alerts wherever the sound that it raises is switched on."
      : "Make the sound once more to try it.";
    showMessage([`“${title}” is learned. ${advice}`, ...warnings].join(" "), warnings.length ? "warning" : "ok");
  });
});
