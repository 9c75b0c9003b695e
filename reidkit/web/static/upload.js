// Uploading a photo that is selected, dropped anywhere on the page, or pasted.
import { runTask } from "./dom.js";
import { request } from "./http.js";

const dropZone = document.querySelector(".drop-zone");

async function uploadFile(file) {
  dropZone.classList.remove("dragging");
  if (!file) return;
  const { maxBytes, next } = dropZone.dataset;
  dropZone.classList.add("loading");
  await runTask(null, async () => {
    if (file.size > maxBytes) throw new Error(`The limit for a photo is ${maxBytes / 1e6} MB.`);
    const { upload } = await request("POST", "/api/uploads", { body: file });
    location.assign(`${next}?upload=${upload}`);
  });
  dropZone.classList.remove("loading");
}

if (dropZone) {
  dropZone.addEventListener("change", ({ target }) => uploadFile(target.files[0]).then(() => (target.value = "")));
  document.addEventListener("paste", (event) => uploadFile(event.clipboardData.files[0]));
  document.addEventListener("dragleave", () => dropZone.classList.remove("dragging"));
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    dropZone.classList.add("dragging");
  });
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    uploadFile(event.dataTransfer.files[0]);
  });
}
