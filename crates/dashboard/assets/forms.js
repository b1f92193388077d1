// Sends forms without leaving the page, so that an error stands beside its field and nothing typed is lost.

import { HEADER, all, button, make, tell } from "./dom.js";
import { forget, forgetBefore, save } from "./drafts.js";
import { refresh } from "./live.js";

/** @typedef {{to: string, url: string, text: string, is_problem: boolean}} Done */
/** @typedef {{message: string, field?: string | null, reason?: string | null, is_stale?: boolean}} Refusal */

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function send(form, submitter) {
  const fields = [...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]);
  const request = { method: "POST", headers: { [HEADER]: "" }, body: new URLSearchParams(fields) };
  const response = await fetch(form.getAttribute("action") ?? "", request).catch(() => null);
  if (response?.status === 401) {
    return refuse(form, {
      message: "You are signed out, so nothing was done. What you typed is kept.",
      is_stale: true,
    });
  }
  const answer = await response?.json().catch(() => null);
  if (!response || !answer) {
    return refuse(form, {
      message: "The server did not answer. What you typed is kept, and sending it again is safe.",
    });
  }
  return response.ok ? finish(form, answer) : refuse(form, answer.error ?? answer);
}

/** @param {HTMLFormElement} form @param {Refusal} refusal */
function refuse(form, { message, field, reason, is_stale }) {
  const control = all(form, "[name]:not([hidden], [type=hidden], button)").find(
    (it) => it.getAttribute("name") === field,
  );
  const error = make("p", { className: "error refusal", role: "alert", id: `${form.id}-error` });
  if (control) {
    error.append(reason ?? message);
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", error.id);
    (control.closest("fieldset") ?? control.closest("label"))?.after(error);
    control.closest("details")?.setAttribute("open", "");
    control.focus();
  } else {
    error.append(message, ...(is_stale ? [" ", button("Load the page again", () => location.reload())] : []));
    form.append(error);
    error.scrollIntoView({ block: "nearest" });
  }
}

/** @param {HTMLFormElement} form @param {Done} done */
async function finish(form, { to, url, text, is_problem }) {
  forget(form);
  if (to === "/sign-in") forgetBefore(Infinity);
  if (to !== location.pathname + location.search || !document.querySelector("main[data-live]")) {
    location.assign(url);
    // The form stays busy until the page has gone.
    return new Promise(() => {});
  }
  form.reset();
  const once = form.querySelector("input[name=once]");
  once?.setAttribute("value", crypto.getRandomValues(new Uint32Array(3)).join("-"));
  // Once the refresh is in, its item says this in place of being out of date, or gives way to its next version.
  const item = form.closest("[data-about]");
  item?.setAttribute("data-done", text.split("\n")[0] ?? "");
  tell(text, is_problem);
  await refresh();
  if (!item?.hasAttribute("data-closed")) item?.removeAttribute("data-done");
}

export function sendForms() {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement) || !form.matches("[data-draft]")) return;
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    all(form, ".refusal").forEach((error) => error.remove());
    all(form, "[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
    form.ariaBusy = "true";
    await send(form, event.submitter);
    form.ariaBusy = null;
  });

  // The second click of a double click may fall on another button, even on the next page. So may one that was on its
  // way when the page changed.
  document.addEventListener("click", (event) => {
    const control = event.target;
    if (!(control instanceof HTMLButtonElement) || control.type !== "submit" || event.detail === 0) return;
    if (event.detail > 1 || control.ariaDisabled) event.preventDefault();
    if (event.detail === 1 && control.ariaDisabled) tell("The page changed as you clicked, so nothing was done.", true);
  });

  // An answer that an agent suggests goes into the field, where it can be changed.
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement) || !target.dataset.fills || !target.form) return;
    const field = target.form.elements.namedItem(target.dataset.fills);
    if (!(field instanceof HTMLTextAreaElement)) return;
    // It takes the place of one that was chosen before, and leaves what the person typed.
    const suggestions = all(target.form, "[data-fills]").map((option) => option.textContent);
    const typed = suggestions.reduce((text, it) => text.replace(`\n${it}\n`, "\n"), `\n${field.value}\n`).slice(1, -1);
    field.value = [typed, target.textContent].filter(Boolean).join("\n");
    save(target.form);
  });
}
