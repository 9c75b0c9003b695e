const player = document.getElementById("player");
const video = player.querySelector("video");

function setPlaybackFailed(hasFailed) {
  video.hidden = hasFailed;
  player.querySelector("p").hidden = !hasFailed;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a.play, a.bar[href]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    const card = link.closest("article");
    const captions = card ? [card.querySelector("b").textContent, card.querySelector("small").textContent] : [link.title];
    player.querySelector("b").textContent = [link.closest("[data-name]").dataset.name.trim(), ...captions].filter(Boolean).join(" · ");
    setPlaybackFailed(false);
    video.src = link.href;
    player.showModal();
    video.play().catch(() => {});
  } else if (event.target === player) {
    player.close();
  } else if (event.target.matches(".strip img")) {
    event.target.closest(".person, .unsure-card").classList.toggle("zoomed");
    event.target.scrollIntoView({ block: "nearest" });
  }
});

video.addEventListener("error", () => setPlaybackFailed(true));
// A browser that supports the container but not the codec plays only the audio.
video.addEventListener("loadedmetadata", () => setPlaybackFailed(!video.videoWidth));
player.addEventListener("close", () => video.pause());

document.getElementById("filter")?.addEventListener("input", (event) => {
  const query = event.target.value.trim().toLowerCase();
  for (const section of document.querySelectorAll("[data-name]")) {
    section.hidden = !section.dataset.name.toLowerCase().includes(query);
  }
});

// Images load when they approach the viewport. Chromium ignores loading="lazy" for local files, and would read thousands at once.
const imageObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    imageObserver.unobserve(target);
    if (target.dataset.src) target.src = target.dataset.src;
    else target.querySelectorAll("img[data-src]").forEach((image) => imageObserver.observe(image));
  }
}, { rootMargin: "800px" });
document.querySelectorAll(".panel").forEach((panel) => imageObserver.observe(panel));
