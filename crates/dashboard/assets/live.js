// @ts-check
// Keeps the parts of a page that are marked `data-live` up to date, by fetching the same page again.

/** The markup that each part was last given, since the browser changes what it holds. @type {WeakMap<Element, string>} */
const given = new WeakMap();

/** @param {Element} part @param {Element} fresh */
function replace(part, fresh) {
  const selection = getSelection();
  const isBeingRead = selection !== null && !selection.isCollapsed && part.contains(selection.anchorNode);
  if ((given.get(part) ?? part.innerHTML) === fresh.innerHTML || isBeingRead) return;

  const stops = () => [...part.querySelectorAll("a, button, [tabindex]")];
  const focused = stops().findIndex((stop) => stop === document.activeElement);
  const scrolled = stops().map((stop) => ({
    left: stop.scrollLeft,
    top: stop.scrollTop,
    atEnd: stop.scrollTop + stop.clientHeight >= stop.scrollHeight - 4,
  }));
  given.set(part, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  stops().forEach((stop, index) => {
    const { left, top, atEnd } = scrolled[index] ?? { left: 0, top: 0, atEnd: true };
    stop.scrollTo(left, atEnd && part.matches(".log") ? stop.scrollHeight : top);
    if (index === focused && stop instanceof HTMLElement) stop.focus({ preventScroll: true });
  });
}

/**
 * An item is never changed or moved under a person who may be deciding on it.
 * @param {Element} list @param {Element} fresh
 */
function reconcile(list, fresh) {
  const open = new Set([...fresh.children].map((item) => item.id));
  for (const item of list.children) {
    if (open.has(item.id) || item.classList.contains("closed")) continue;
    item.classList.add("closed");
    item.querySelectorAll("button").forEach((button) => (button.disabled = true));
    const notice = Object.assign(document.createElement("p"), { className: "notice", role: "status" });
    notice.textContent = "This is no longer waiting: it was decided elsewhere, or has been asked again.";
    item.prepend(notice);
  }
  list.append(...[...fresh.children].filter((item) => document.getElementById(item.id) === null));
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "x-refresh": "1" } });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh !== null) (part.getAttribute("data-live") === "items" ? reconcile : replace)(part, fresh);
  }
}

document.querySelectorAll(".log pre").forEach((log) => log.scrollTo(0, log.scrollHeight));

// A page that is slow to make is asked for less often.
for (let pause = 1000; document.querySelector("[data-live]") !== null; ) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  if (document.hidden) continue;
  const began = performance.now();
  const isFresh = await refresh().then(() => true, () => false);
  document.getElementById("offline")?.toggleAttribute("hidden", isFresh);
  pause = Math.max(isFresh ? 1000 : 5000, 4 * (performance.now() - began));
}

export {};
