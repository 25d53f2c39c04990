// All elements are created here. Strings become text nodes, so names and captions are never parsed as HTML.

const SVG_TAGS = new Set(["svg", "path", "line", "use"]);
const TOAST_DURATION_MS = 7000;

const initialMarkup = new WeakMap();

let toastTimerId;

export const getElement = (id) => document.getElementById(id);

// Falsy `children`, and attributes that are undefined, null or false, are skipped. `style` is an object.
export function createElement(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function createIcon(name) {
  return createElement(
    "svg",
    { class: "icon", "aria-hidden": "true" },
    createElement("use", { href: `#icon-${name}` }),
  );
}

// A screen reader announces every mutation, so unchanged text is not written again.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Keeps each existing child that was created with the same markup, and so its focus, selection and open state. If the
// focused control is replaced, the focus moves to the one with the same data-key.
export function setChildren(parent, children) {
  const oldChildren = new Map([...parent.children].map((child) => [initialMarkup.get(child), child]));
  const newChildren = children.filter(Boolean).map((child) => {
    const markup = child.outerHTML;
    const oldChild = oldChildren.get(markup);
    oldChildren.delete(markup);
    initialMarkup.set(child, markup);
    return oldChild ?? child;
  });
  const focusedKey = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const keptChildren = new Set(newChildren);
  for (const child of [...parent.childNodes]) if (!keptChildren.has(child)) child.remove();
  newChildren.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  if (!focusedKey || parent.contains(document.activeElement)) return;
  const replacement = [...parent.querySelectorAll("[data-key]")].find((control) => control.dataset.key === focusedKey);
  (replacement ?? parent.closest("section, dialog")?.querySelector("[tabindex='-1']"))?.focus({ preventScroll: true });
}

// `options` is a list of [value, text]. The selection is `value` if given, and is otherwise kept where possible.
export function setOptions(select, options, value = select.value) {
  setChildren(
    select,
    options.map(([optionValue, text]) => createElement("option", { value: optionValue }, text)),
  );
  const selectedValue = options.some(([optionValue]) => optionValue === value) ? value : (options[0]?.[0] ?? "");
  if (select.value !== selectedValue) select.value = selectedValue;
}

export function showToast(text) {
  getElement("toast").replaceChildren(createElement("p", {}, text));
  clearTimeout(toastTimerId);
  toastTimerId = setTimeout(() => getElement("toast").replaceChildren(), TOAST_DURATION_MS);
}

// Resolves to whether the user confirmed. The dialog is modal, so a second tap cannot reach another row's button.
export function askForConfirmation(title, text, buttonText) {
  const dialog = getElement("confirm");
  setText(getElement("confirm-title"), title);
  setText(getElement("confirm-text"), text);
  setText(getElement("confirm-yes"), buttonText);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }),
  );
}

getElement("confirm-no").addEventListener("click", () => getElement("confirm").close());
getElement("confirm-yes").addEventListener("click", () => getElement("confirm").close("yes"));
