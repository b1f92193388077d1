// Keeps a page up to date by fetching it again, without moving what the person is about to use.

import { HEADER, all, make, parse, settle } from "./dom.js";
import { morph, successors } from "./morph.js";

/** How many frozen parts a request names, so that its header stays within what proxies take. */
const MOST_HELD = 500;
const CONTROLS = "main form button:not([type=button])";

/** Refreshes go one at a time, so that an older page never follows a newer one. @type {Promise<unknown>} */
let latest = Promise.resolve();

/** Brings the page up to date, or says that it is not. Gives whether it is. */
export function refresh() {
  const outcome = latest.then(fetchAndPatch).catch(() => "the server is not answering");
  latest = outcome;
  return outcome.then((trouble) => {
    const shown = document.getElementById("offline");
    if (trouble === null) shown?.remove();
    else if (!shown?.textContent?.includes(trouble)) {
      shown?.remove();
      const toast = make(
        "p",
        { id: "offline", className: "toast problem" },
        `This page is not up to date: ${trouble}.`,
      );
      document.getElementById("notices")?.append(toast);
    }
    return trouble === null;
  });
}

/** Gives what went wrong, if anything did. @returns {Promise<string | null>} */
async function fetchAndPatch() {
  const held = [...all(document, "[data-frozen]"), ...successors.values()].slice(0, MOST_HELD).map((part) => part.id);
  const response = await fetch(location.href, { headers: { [HEADER]: held.join(",") } });
  if (response.status === 401) return "you are signed out. Load it again to sign in";
  const [main, fresh] = [document.querySelector("main"), parse(await response.text()).querySelector("main")];
  if (!response.ok || !main || !fresh)
    return fresh?.querySelector("[role=alert]")?.textContent?.replace(/\.$/, "") ?? "it failed";
  steadily(() => morph(main, fresh));
  return null;
}

/** @param {Element} element */
const place = (element) => element.getBoundingClientRect();

/** Makes a change, and scrolls so that what the person is at stays where it is. @param {() => void} change */
function steadily(change) {
  const focused = document.querySelector("main :focus");
  const isInView = focused && place(focused).bottom > 0 && place(focused).top < innerHeight;
  const anchor = isInView ? focused : document.querySelector("main form:hover");
  const followsEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 4;
  const top = anchor && place(anchor).top;
  const before = new Map(all(document, CONTROLS).map((control) => [control, place(control)]));

  change();

  if (anchor?.isConnected && top !== null) scrollBy(0, place(anchor).top - top);
  else if (followsEnd && document.querySelector(".conversation")) scrollTo(0, document.documentElement.scrollHeight);
  for (const control of all(document, CONTROLS)) {
    const [was, is] = [before.get(control), place(control)];
    if (!was || Math.abs(was.top - is.top) > 8 || Math.abs(was.left - is.left) > 8) settle(control);
  }
}

export async function stayLive() {
  // A page that is slow to make is asked for less often.
  for (let pause = 1000; document.querySelector("main[data-live]");) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    pause = Math.max((await refresh()) ? 1000 : 2000, Math.min(10_000, 4 * (performance.now() - began)));
  }
}
