// Polls /api/stats and renders it. Values are assigned only through textContent, so a camera
// name is never interpreted as HTML.

const POLL_INTERVAL_MS = 500;
const REQUEST_TIMEOUT_MS = 5000;

const getElement = (id) => document.getElementById(id);

// The page's query string carries the token, if there is one.
const buildUrl = (path) => path + location.search;

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function formatDuration(seconds) {
  if (!seconds) return "–";
  return seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`;
}

function renderStatus(text, isOnline) {
  getElement("status").textContent = text;
  getElement("status").classList.toggle("online", isOnline);
}

// Hides the video while it is unavailable, so that a frozen frame does not look live.
function renderVideo(isAvailable) {
  const video = getElement("video");
  video.hidden = !isAvailable;
  getElement("no-video").hidden = isAvailable;
  if (!isAvailable) {
    video.removeAttribute("src");
  } else if (!video.hasAttribute("src")) {
    video.src = buildUrl("stream.mjpg");
  }
}

function renderFaces(faces) {
  getElement("face-count").textContent = faces?.length ?? "–";
  const items = (faces ?? []).map((face) =>
    createElement("li", { textContent: `${face.gender}, ${face.age}` }),
  );
  getElement("faces").replaceChildren(...items);
}

function renderBarChart(tableId, entries) {
  const maxCount = Math.max(0, ...entries.map(([, count]) => count));
  const rows = entries.map(([name, count]) => {
    const row = createElement("tr");
    row.append(createElement("th", { scope: "row", textContent: name }));
    row.insertCell().append(createElement("progress", { max: maxCount || 1, value: count }));
    row.insertCell().textContent = count;
    return row;
  });
  const table = getElement(tableId);
  table.hidden = maxCount === 0;
  table.tBodies[0].replaceChildren(...rows);
}

function renderToday(today) {
  getElement("visit-count").textContent = today.visits;
  getElement("looked-count").textContent = today.looked ?? "–";
  getElement("mean-duration").textContent = formatDuration(today.mean_seconds);
  const cameras = Object.entries(today.cameras).map(([name, totals]) => [name, totals.visits]);
  renderBarChart("by-camera", cameras.length > 1 ? cameras : []);
  renderBarChart("by-gender", Object.entries(today.by_gender));
  const ageBands = Object.entries(today.by_age).map(([band, countsByGender]) => [
    band,
    Object.values(countsByGender).reduce((sum, count) => sum + count, 0),
  ]);
  renderBarChart("by-age", ageBands);
  getElement("errors").textContent = today.errors.join(" ");
}

function renderStats(stats) {
  if (stats.source) {
    getElement("source").textContent = stats.source;
    document.title = `${stats.source} · agecam`;
  }
  if (stats.is_online && !stats.is_paused) {
    renderStatus(`Live · ${Math.round(stats.fps)} FPS`, true);
  } else {
    renderStatus(stats.is_paused ? "Paused" : "Source offline", false);
  }
  getElement("viewer").hidden = !stats.has_video;
  renderVideo(stats.has_video && stats.is_online && !document.hidden);
  renderFaces(stats.is_online ? stats.faces : null);
  renderToday(stats.today);
}

function renderFailure(message) {
  renderStatus(message, false);
  renderVideo(false);
  renderFaces(null);
}

async function pollStats() {
  try {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const response = await fetch(buildUrl("api/stats"), { signal });
    if (response.ok) {
      renderStats(await response.json());
    } else {
      renderFailure(await response.text());
    }
  } catch {
    renderFailure("No connection to agecam");
  }
  setTimeout(pollStats, POLL_INTERVAL_MS);
}

// A broken stream is reopened by the next poll.
getElement("video").addEventListener("error", () => renderVideo(false));
pollStats();
