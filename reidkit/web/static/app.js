// The entry point of every page: shared components, menus, and the progress of a run that is still reading files.
import "./edits.js";
import "./packs.js";
import "./selection.js";
import "./thumbnails.js";
import { request, sleep } from "./http.js";

const STATUS_INTERVAL_S = 5;

async function followProgress(notice) {
  for (let unreadCount = 1; unreadCount; ) {
    await sleep(STATUS_INTERVAL_S);
    const status = await request("GET", "/api/status").catch(() => null);
    if (!status) continue;
    unreadCount = status.unread;
    Object.assign(notice.querySelector("progress"), { max: status.files || 1, value: status.files ? status.files - unreadCount : 1 });
    notice.querySelector("span").textContent = unreadCount ? `${unreadCount} video(s) not read yet.` : "All videos have been read: reload to see the rest.";
  }
}

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
});
document.addEventListener("toggle", ({ target }) => target.matches(".menu[open]") && target.querySelector("input:not([type=hidden])")?.select(), true);

const progressNotice = document.getElementById("progress");
if (progressNotice) followProgress(progressNotice);
