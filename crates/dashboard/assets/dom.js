// What the other scripts share: making elements, and telling the person something.

/** The header that marks the script's requests. */
export const HEADER = "x-rondo";

/** For how long a button that has just moved or appeared takes no click, in milliseconds. */
const SETTLING = 500;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** @param {string} label @param {() => void} onclick */
export function button(label, onclick) {
  return make("button", { type: "button", onclick }, label);
}

/** @param {ParentNode} root @param {string} selector */
export function all(root, selector) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);
}

/** @param {string} html */
export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** Tells the other scripts that `element` has joined the page. @param {Element} element */
export function announce(element) {
  element.dispatchEvent(new Event("joined", { bubbles: true }));
}

/** Calls `visit` for the page, and for each part that joins it. @param {(part: Element) => void} visit */
export function onEachPart(visit) {
  visit(document.body);
  document.addEventListener("joined", ({ target }) => target instanceof Element && visit(target));
}

/** Keeps a click that was meant for something else from reaching `control`. @param {Element} control */
export function settle(control) {
  control.setAttribute("aria-disabled", "true");
  setTimeout(() => control.removeAttribute("aria-disabled"), SETTLING);
}

/** Shows what an action did. Only a short piece of good news goes by itself. @param {HTMLElement} toast */
export function keepToast(toast) {
  if (!toast.matches(".problem") && (toast.textContent ?? "").length < 80) setTimeout(() => toast.remove(), 6000);
  toast.append(
    Object.assign(
      button("×", () => toast.remove()),
      { ariaLabel: "Dismiss" },
    ),
  );
}

/** @param {string} text @param {boolean} isProblem */
export function tell(text, isProblem) {
  const toast = make("p", { className: isProblem ? "toast problem" : "toast" }, text);
  all(document, "#notices .toast:not(#offline)").forEach((earlier) => earlier.remove());
  document.getElementById("notices")?.append(toast);
  keepToast(toast);
}
