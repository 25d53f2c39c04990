// The header, which stays in view: the status of all places, and a banner for a lost connection or a missed alert.

import { createElement, createIcon, getElement, setChildren, setText } from "./dom.js";
import { STATUS_ICONS, describeMissedAlerts, dismissAlerts, listMissedAlerts } from "./status.js";

let missedAlerts = [];

export function renderHeader(state, summary, viewName) {
  const { status, headline, detail } = summary;
  document.body.dataset.daemonStatus = getElement("status-pill").dataset.status = status;
  setChildren(getElement("status-pill"), [createIcon(STATUS_ICONS[status]), createElement("span", {}, headline)]);
  document.title = status === "ok" ? "edgeguard" : `${headline} · edgeguard`;
  // The age in a missed alarm's detail changes every minute.
  setText(getElement("announcer"), status === "recent" ? headline : `${headline}. ${detail}`);
  for (const link of getElement("views").children) {
    if (link.dataset.view === viewName) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  renderBanner(state, summary);
  if (!state) return;
  const clipsText = state.clips_on ? "The sound of each alert is kept for a time." : "Clips are off.";
  setText(getElement("footer"), `edgeguard ${state.release}. ${clipsText} This is not a certified alarm.`);
}

function renderBanner(state, { status, headline, detail, needsReload }) {
  const isDisconnected = status === "disconnected";
  missedAlerts = state && !isDisconnected ? listMissedAlerts(state) : [];
  getElement("banner").hidden = !isDisconnected && !missedAlerts.length;
  getElement("banner-dismiss").hidden = isDisconnected;
  getElement("banner-reload").hidden = !needsReload;
  if (getElement("banner").hidden) return;
  getElement("banner").dataset.status = isDisconnected
    ? status
    : missedAlerts[0].priority === "normal"
      ? "alert"
      : "recent";
  setChildren(
    getElement("banner-text"),
    isDisconnected
      ? [createElement("b", {}, headline), createElement("span", {}, detail)]
      : [
          createElement("a", { href: "#/history" }, missedAlerts[0].title),
          createElement("span", {}, describeMissedAlerts(missedAlerts)),
        ],
  );
}

getElement("banner-reload").addEventListener("click", () => location.reload());
getElement("banner-dismiss").addEventListener("click", () => {
  dismissAlerts(missedAlerts);
  dispatchEvent(new Event("render"));
  getElement("status-pill").focus();
});
