// Patches a part of the page to match a fresh copy, and touches nothing that is the same.

import { all, announce, button, make } from "./dom.js";

/** The version that is ready for each item that is out of date. @type {Map<Element, Element>} */
export const successors = new Map();

/** Attributes that are the person's, or the script's. */
const OWN = new Set(["open", "aria-disabled"]);

/** @param {Node} old @param {Node} fresh */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // These have their version in their id, so with the same id they are the same.
  if (old.matches("form, [data-frozen]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN.has(name) || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.matches("[data-items]")) return morphItems(old, fresh);
  const followsEnd = old.matches(".log > pre") && old.scrollTop + old.clientHeight >= old.scrollHeight - 4;
  // A button keeps the focus after a click, and a row the hover after a tap, when the person has long moved on.
  const isPointedAt = old.matches("[data-rows]:hover") && matchMedia("(hover: hover)").matches;
  const isInUse = isPointedAt || old.matches("[data-rows]:has(:focus-visible)");
  morphChildren(old, fresh, isInUse);
  if (followsEnd) old.scrollTop = old.scrollHeight;
}

/** What makes two nodes the same one. A link never becomes one to somewhere else. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return node.id ? `#${node.id}` : [node.nodeName, node.getAttribute("class"), node.getAttribute("href")].join(" ");
}

/** @param {Element} old @param {Element} fresh @param {boolean} staysPut Whether none may come, go or move. */
function morphChildren(old, fresh, staysPut) {
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((node) => ({ node, match: unmatched.get(identity(node))?.shift() }));
  for (const { node, match } of pairs) if (match) morph(match, node);
  const gone = [...unmatched.values()].flat();
  // A row that is gone keeps its place, and shows that it is gone.
  if (staysPut) return gone.forEach((row) => row instanceof Element && row.setAttribute("inert", ""));

  gone.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const { node, match } of pairs) {
    if (match && match === next) next = next.nextSibling;
    else if (match) old.insertBefore(match, next);
    else if (!isStub(node)) join(old.insertBefore(node, next));
  }
}

/** Whether the server has left its content out, since the page had that. @param {Node} node */
const isStub = (node) => node instanceof Element && node.hasAttribute("data-held");

/** @param {Node} node */
function join(node) {
  if (node instanceof Element) announce(node);
}

/** Items stay where they are and as they are. One that is out of date says so. @param {Element} list @param {Element} fresh */
function morphItems(list, fresh) {
  const current = new Map([...fresh.children].map((item) => [item.getAttribute("data-about"), item]));
  for (const item of all(list, ":scope > *")) {
    const now = current.get(item.getAttribute("data-about"));
    current.delete(item.getAttribute("data-about"));
    if (now && !isStub(now)) successors.set(item, now);
    if (!now || now.id === item.id) successors.delete(item);

    if (!now) mark(item, item.getAttribute("data-done") ?? item.getAttribute("data-gone"), false);
    else if (now.id === item.id) mark(item, null, false);
    else if (item.hasAttribute("data-done") || !isInSight(item)) succeed(item);
    else mark(item, "This has changed", true);
  }
  for (const item of current.values()) if (!isStub(item)) join(list.appendChild(item));
}

/** Whether the item shows something to act on or to read at length. @param {Element} item */
const isInSight = (item) => item.querySelector("form, .file") && !item.matches(".folded:not(:has(> [open]))");

/** @param {Element} item */
function succeed(item) {
  const successor = successors.get(item);
  if (!successor) return;
  successors.delete(item);
  if (item.matches(".folded:has(> [open])")) successor.querySelector("details")?.setAttribute("open", "");
  item.replaceWith(successor);
  announce(successor);
}

/** Says why an item is out of date, without changing its size. @param {Element} item @param {string | null} why @param {boolean} hasSuccessor */
function mark(item, why, hasSuccessor) {
  if (item.getAttribute("data-closed") === why) return;
  item.querySelector(":scope > .closed")?.remove();
  for (const control of item.querySelectorAll("form button:not([type=button])"))
    control.toggleAttribute("disabled", why !== null);
  if (why === null) return item.removeAttribute("data-closed");
  item.setAttribute("data-closed", why);
  const show = hasSuccessor ? [button("Show it as it is now", () => succeed(item))] : [];
  item.prepend(make("div", { className: "closed" }, make("p", { role: "status" }, why, ...show)));
}
