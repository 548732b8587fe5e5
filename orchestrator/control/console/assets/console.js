// Every page works without this script. It keeps a running heal up to date, loads slow parts, and
// shows times in the reader's own zone. All markup comes from the server, which has escaped it.
"use strict";

const POLL_MS = 1500;
const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = timeFormat.format(new Date(time.dateTime));
  }
}

async function load(url) {
  const response = await fetch(url);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localiseTimes(page);
  return { status: response.status, page };
}

function replacePart(part, fresh) {
  const isInUse = part !== document.activeElement && part.contains(document.activeElement);
  if (isInUse || part.innerHTML === fresh.innerHTML) return;
  const wasAtEnd = part.scrollHeight - part.scrollTop - part.clientHeight < 40;
  part.replaceChildren(...fresh.childNodes);
  if (wasAtEnd) part.scrollTop = part.scrollHeight;
}

async function follow(live) {
  // A service that restarts, or is busy, is asked again.
  const { status, page } = document.hidden ? {} : await load(live.dataset.live).catch(() => ({}));
  if (status && status !== 429 && status < 500) {
    const phaseOf = (root) => root.querySelector("[data-phase]")?.dataset.phase;
    if (phaseOf(page) !== phaseOf(live)) return location.reload();
    for (const fresh of page.querySelectorAll("[data-part]")) {
      replacePart(live.querySelector(`[data-part="${fresh.dataset.part}"]`), fresh);
    }
  }
  setTimeout(follow, POLL_MS, live);
}

async function include(place) {
  place.setAttribute("aria-busy", "true");
  // If it fails, the link stays, and leads to the reason.
  const { page } = await load(place.dataset.include).catch(() => ({}));
  const included = page?.querySelector("[data-included]");
  if (included) place.replaceChildren(included);
  place.removeAttribute("aria-busy");
}

localiseTimes(document);
for (const tail of document.querySelectorAll(".tail")) tail.scrollTop = tail.scrollHeight;
for (const live of document.querySelectorAll("[data-live]")) setTimeout(follow, POLL_MS, live);
for (const place of document.querySelectorAll("[data-include]")) void include(place);
