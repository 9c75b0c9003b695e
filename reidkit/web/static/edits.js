// Forms and buttons that edit the run. They declare:
//   data-request="METHOD PATH", data-body (JSON, merged with a form's fields), data-success (a message),
//   data-next (the URL to open afterwards; by default the page reloads), and
//   data-undo (a path to POST to, in which {NAME} stands for that field of the response).
import { askConfirmation, runTask, showMessage } from "./dom.js";
import { request } from "./http.js";

const OVERRIDES = {
  overlap: { field: "allow_overlap", question: "Merge them anyway?", label: "Merge anyway" },
  overwrite: { field: "allow_overwrite", question: "Replace that?", label: "Replace" },
};

// Returns undefined if the server asks for a confirmation and the user declines.
async function requestWithConfirmation(method, path, values) {
  try {
    return await request(method, path, method === "DELETE" ? { query: values } : { body: values });
  } catch (error) {
    const override = OVERRIDES[error.code];
    if (!override) throw error;
    const question = `${error.message}. ${override.question}`;
    if (await askConfirmation(question, override.label)) return request(method, path, { body: { ...values, [override.field]: true } });
  }
}

// Sends the edit that `options` (an element's dataset) describes, and then loads the next page.
export async function submitEdit(options, values = {}) {
  const [method, path] = options.request.split(" ");
  const result = await requestWithConfirmation(method, path, { ...JSON.parse(options.body ?? "{}"), ...values });
  if (!result) return;
  const undoPath = options.undo?.replace(/{(\w+)}/g, (_, field) => result[field]);
  if (options.success) sessionStorage.setItem("message", JSON.stringify({ text: options.success, undoPath }));
  if (options.next) location.assign(options.next);
  else location.reload();
  await new Promise((resolve) => addEventListener("pagehide", resolve, { once: true })); // the button stays disabled
}

function showStoredMessage() {
  const { text, undoPath } = JSON.parse(sessionStorage.getItem("message") ?? "{}");
  sessionStorage.removeItem("message");
  const undo = ({ target }) => runTask(target, () => submitEdit({ request: `POST ${undoPath}`, success: "Undone." }));
  if (text) showMessage(text, { action: undoPath && { label: "Undo", onclick: undo } });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.request) return;
  event.preventDefault();
  const values = Object.fromEntries(new FormData(form, event.submitter));
  runTask(event.submitter, () => submitEdit(form.dataset, values));
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("button[data-request]")) runTask(target, () => submitEdit(target.dataset));
});

showStoredMessage();
