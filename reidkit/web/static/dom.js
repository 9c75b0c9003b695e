// Creating elements, and the message and the confirmation dialog that every page has.

const MESSAGE_DURATION_MS = { success: 4000, error: 10000, action: 15000 };
let messageTimer;

// Strings become text nodes, so that no name can be parsed as markup.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// `box` is [left, top, right, bottom], as fractions of the parent's size.
export function positionBox(element, [left, top, right, bottom]) {
  const fractions = { left, top, width: right - left, height: bottom - top };
  for (const [property, fraction] of Object.entries(fractions)) element.style[property] = `${100 * fraction}%`;
  return element;
}

export const capitalize = (text) => (text.startsWith("reidkit") ? text : text.charAt(0).toUpperCase() + text.slice(1));

// `action` is an optional button: { label, onclick }.
export function showMessage(text, { isError = false, action } = {}) {
  const message = document.getElementById("message");
  const button = action && createElement("button", { onclick: action.onclick }, action.label);
  message.replaceChildren(createElement("span", { role: "status" }, capitalize(text)), ...(button ? [button] : []));
  message.classList.toggle("error", isError);
  message.hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), MESSAGE_DURATION_MS[action ? "action" : isError ? "error" : "success"]);
}

export function showError(error) {
  const needsReload = ["stale", "unauthorized"].includes(error.code);
  showMessage(error.message, { isError: true, action: needsReload && { label: "Reload", onclick: () => location.reload() } });
}

// Runs `task` with `button` disabled. An error is shown, and the result is then undefined.
export async function runTask(button, task) {
  if (button) button.disabled = true;
  try {
    return await task();
  } catch (error) {
    showError(error);
  } finally {
    if (button) button.disabled = false;
  }
}

export function askConfirmation(question, acceptLabel) {
  const dialog = document.getElementById("confirmation");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=accept]").textContent = acceptLabel;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "accept"), { once: true }));
}

// Whether a key press belongs to a shortcut of the page, and not to a text field, a dialog or the browser.
export function isShortcut(event) {
  const isTyping = event.target.matches("input:not([type=checkbox], [type=range]), select");
  return !(isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"));
}
