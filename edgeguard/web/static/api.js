// Requests to the daemon. A failure is thrown as an Error whose message can be shown to the user.

import { showToast } from "./dom.js";

const DEFAULT_TIMEOUT_MS = 25000;
const RELOAD_RETRY_MS = 5000;

// `path` is relative, so that the web UI works under a proxy's prefix.
export async function sendRequest(path, { method = "GET", query = {}, body, timeoutMs = DEFAULT_TIMEOUT_MS } = {}) {
  let response;
  try {
    // fetch rejects a base URL that contains a password, as a bookmark may.
    const url = new URL(`api/${path}`, location.origin + location.pathname);
    url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
    response = await fetch(url, { method, body: body && JSON.stringify(body), signal: AbortSignal.timeout(timeoutMs) });
  } catch {
    throw new Error("edgeguard does not answer.");
  }
  if (response.ok) return response;
  // An error of any other type is a proxy's page.
  const isPlainText = response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = isPlainText ? (await response.text()).slice(0, 400) : `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const fetchJson = async (path, options) => (await sendRequest(path, options)).json();

export const fetchBlobUrl = async (path) => URL.createObjectURL(await (await sendRequest(path)).blob());

// Returns whether the request succeeded, and shows `successText` or the error.
export async function sendCommand(path, options, successText) {
  try {
    await sendRequest(path, options);
    dispatchEvent(new Event("command"));
    if (successText) showToast(successText);
    return true;
  } catch (error) {
    showToast(error.message);
    return false;
  }
}

// Returns a function (query, version) that keeps a resource current. It calls `onChange(value, error)`, with neither
// while a new query loads, sends one request at a time, and retries after an error.
export function createLoader(path, onChange) {
  let requested, loadedKey, shownQueryJson;
  let [isLoading, retryAt] = [false, Infinity];
  return async function loadResource(query, version) {
    const queryJson = JSON.stringify({ ...query, limit: 0 });
    if (queryJson !== shownQueryJson) onChange();
    [requested, shownQueryJson] = [{ query, queryJson, key: JSON.stringify([query, version]) }, queryJson];
    while (!isLoading && (requested.key !== loadedKey || performance.now() > retryAt)) {
      const request = requested;
      isLoading = true;
      const [value, error] = await fetchJson(path, { query: request.query }).then(
        (json) => [json],
        (e) => [undefined, e],
      );
      [isLoading, retryAt] = [false, error ? performance.now() + RELOAD_RETRY_MS : Infinity];
      loadedKey = request.queryJson === shownQueryJson ? request.key : undefined;
      if (loadedKey) onChange(value, error);
    }
  };
}
