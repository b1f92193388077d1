// Keeps what is typed in a form, under the name of what the form is about, until it has been sent.

import { all, onEachPart } from "./dom.js";

const PREFIX = "rondo-draft:";
const KEPT_MILLISECONDS = 30 * 86_400_000;

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */
/** @typedef {{at: number, values: Record<string, string | boolean>}} Draft */

/** @param {Element} form */
const controls = (form) => /** @type {Control[]} */ (all(form, "textarea[name], select, input:not([type=hidden])"));

/** @param {Control} control @returns {control is HTMLInputElement & {type: "checkbox" | "radio"}} */
const isChoice = (control) => control.type === "checkbox" || control.type === "radio";

/** @param {Control} control */
const keyOf = (control) => (isChoice(control) ? `${control.name}=${control.value}` : control.name);

/** What the person has made of a control, unless they have left it as it was. @param {Control} control */
function typed(control) {
  if (isChoice(control)) return control.checked === control.defaultChecked ? undefined : control.checked;
  const first =
    control instanceof HTMLSelectElement
      ? ([...control.options].find((option) => option.defaultSelected) ?? control.options[0])?.value
      : control.defaultValue;
  return control.value === first ? undefined : control.value;
}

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
  withStorage(() => localStorage.setItem(PREFIX + form.dataset.draft, JSON.stringify({ at: Date.now(), values })));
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

/** @param {HTMLElement} form */
function restore(form) {
  const values = read(PREFIX + form.dataset.draft)?.values ?? {};
  for (const control of controls(form)) {
    const value = Object.hasOwn(values, keyOf(control)) ? values[keyOf(control)] : undefined;
    if (value === undefined) continue;
    if (isChoice(control)) control.checked = value === true;
    else control.value = String(value);
    // Nothing is sent that the person cannot see.
    control.closest("details")?.setAttribute("open", "");
  }
}

export function keepDrafts() {
  forgetBefore(Date.now() - KEPT_MILLISECONDS);
  onEachPart((part) => {
    const forms = part.matches("form[data-draft]")
      ? [/** @type {HTMLElement} */ (part)]
      : all(part, "form[data-draft]");
    withStorage(() => forms.forEach(restore));
  });
  document.addEventListener("input", ({ target }) => {
    const form = target instanceof Element && target.closest("form[data-draft]");
    if (form instanceof HTMLElement) save(form);
  });
}
