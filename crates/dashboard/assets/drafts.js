// Keeps what is typed in a form, under the name of what the form is about, until it has been sent.

import { all, button, make, onEachPart } from "./dom.js";

const PREFIX = "rondo-draft:";
const KEPT_MILLISECONDS = 30 * 86_400_000;

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */
/**
 * `where` is the page and the person, `title` what the form was about, and `written` names the values that are prose.
 * @typedef {{at: number, values: Record<string, string | boolean>, where?: string, title?: string, written?: string[]}} Draft
 */

/** @param {Element} form */
const controls = (form) => /** @type {Control[]} */ (all(form, "textarea[name], select, input:not([type=hidden])"));

/** @param {Control} control @returns {control is HTMLInputElement & {type: "checkbox" | "radio"}} */
const isChoice = (control) => control.type === "checkbox" || control.type === "radio";

/** @param {Control} control */
const keyOf = (control) => (isChoice(control) ? `${control.name}=${control.value}` : control.name);

/** What a control holds before anyone touches it. @param {Control} control */
function initial(control) {
  if (isChoice(control)) return control.defaultChecked;
  if (!(control instanceof HTMLSelectElement)) return control.defaultValue;
  return ([...control.options].find((option) => option.defaultSelected) ?? control.options[0])?.value ?? "";
}

/** What the person has made of a control, unless they have left it as it was. @param {Control} control */
function typed(control) {
  const value = isChoice(control) ? control.checked : control.value;
  return value === initial(control) ? undefined : value;
}

const here = () => `${location.pathname} ${document.querySelector(".who summary")?.firstChild?.textContent}`;

/** @param {string} key @returns {Draft | null} */
const read = (key) => JSON.parse(localStorage.getItem(key) ?? "null");

/** A browser may have no storage, or no more room in it. The form works all the same. @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch (error) {
    console.warn("drafts are not kept:", error);
  }
}

/** @param {HTMLElement} form */
export function save(form) {
  const changed = controls(form).map((control) => [keyOf(control), typed(control)]);
  const values = Object.fromEntries(changed.filter(([, value]) => value !== undefined));
  if (Object.keys(values).length === 0) return forget(form);
  const heading = form.closest("article")?.querySelector(".source") ?? document.querySelector("h1");
  const written = all(form, "textarea[name]").map((area) => area.getAttribute("name"));
  const draft = { at: Date.now(), values, where: here(), title: heading?.textContent, written };
  withStorage(() => localStorage.setItem(PREFIX + form.dataset.draft, JSON.stringify(draft)));
}

/** @param {HTMLElement} form */
export function forget(form) {
  withStorage(() => localStorage.removeItem(PREFIX + form.dataset.draft));
}

/** Forgets the drafts that were last changed before a time. @param {number} time */
export function forgetBefore(time) {
  withStorage(() => {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    keys.filter((key) => (read(key)?.at ?? 0) < time).forEach((key) => localStorage.removeItem(key));
  });
}

/**
 * Puts its draft into a form. What the draft lacks stays, as when it was typed before this script ran, unless it `isWhole`.
 * @param {HTMLElement} form @param {boolean} isWhole
 */
function restore(form, isWhole) {
  const values = read(PREFIX + form.dataset.draft)?.values ?? {};
  for (const control of controls(form)) {
    const value = Object.hasOwn(values, keyOf(control)) ? values[keyOf(control)] : undefined;
    if (value === typed(control) || (value === undefined && !isWhole)) continue;
    if (isChoice(control)) control.checked = (value ?? initial(control)) === true;
    else control.value = String(value ?? initial(control));
    // Nothing is sent that the person cannot see.
    control.closest("details")?.setAttribute("open", "");
    control.dispatchEvent(new Event("restored", { bubbles: true }));
  }
}

/** A value of a draft as the person wrote it. @param {string} name @param {string} value @returns {string[]} */
function passages(name, value) {
  if (name !== "line_comments") return [value];
  /** @type {{path: string, line: number, quote: string, text: string}[]} */
  const comments = JSON.parse(value || "[]");
  return comments.map(({ path, line, quote, text }) => `${path}:${line}\n> ${quote}\n${text}`);
}

/** Shows what was written on this page in forms that it no longer has, as when another person has decided first. */
function showUnsent() {
  all(document, ".unsent").forEach((card) => card.remove());
  for (const key of Object.keys(localStorage).filter((it) => it.startsWith(PREFIX))) {
    const draft = read(key);
    if (draft?.where !== here() || document.querySelector(`form[data-draft="${key.slice(PREFIX.length)}"]`)) continue;
    const texts = (draft.written ?? []).flatMap((name) => passages(name, String(draft.values[name] ?? "")));
    if (!texts.some(Boolean)) continue;
    const lead = make("p", {}, make("strong", {}, "You wrote this and did not send it."), " Its form is not here now.");
    const card = make("aside", { className: "unsent notice caution" }, lead);
    const discard = button("Discard", () => {
      localStorage.removeItem(key);
      card.remove();
    });
    const prose = texts.filter(Boolean).map((text) => make("div", { className: "quoted prose" }, text));
    card.append(make("p", { className: "source" }, draft.title ?? ""), ...prose, discard);
    document.querySelector("main")?.before(card);
  }
}

export function keepDrafts() {
  forgetBefore(Date.now() - KEPT_MILLISECONDS);
  onEachPart((part) => {
    const forms = part.matches("form[data-draft]")
      ? [/** @type {HTMLElement} */ (part)]
      : all(part, "form[data-draft]");
    withStorage(() => forms.forEach((form) => restore(form, false)));
  });
  withStorage(showUnsent);
  // All tabs share one draft, so that none writes over what was typed in another.
  addEventListener("storage", ({ key }) => {
    const forms = all(document, "form[data-draft]").filter((form) => key === PREFIX + form.dataset.draft);
    withStorage(() => forms.forEach((form) => restore(form, true)));
  });
  document.addEventListener("input", ({ target }) => {
    const form = target instanceof Element && target.closest("form[data-draft]");
    if (form instanceof HTMLElement) save(form);
  });
}
