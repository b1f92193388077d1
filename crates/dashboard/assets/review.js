// A change on the page: loading files as they are opened, and writing comments on lines.

import { HEADER, all, announce, button, make, onEachPart, parse } from "./dom.js";

/**
 * `seen` is the version of the change in which the line has that number.
 * @typedef {{path: string, line: number, side: string, text: string, quote: string, seen: string}} LineComment
 */

/** The comment that each editor on the page is for. @type {WeakMap<Element, LineComment>} */
const comments = new WeakMap();

/** @param {Element} file */
async function load(file) {
  const link = file.querySelector(":scope > a.load");
  if (!(link instanceof HTMLAnchorElement) || link.ariaBusy) return;
  [link.ariaBusy, link.textContent] = ["true", "Loading…"];
  const page = await fetch(link.href, { headers: { [HEADER]: "" } }).then(
    (response) => response.text(),
    () => "",
  );
  const lines = parse(page).getElementById(file.id)?.querySelector(".lines");
  if (!lines) {
    [link.ariaBusy, link.textContent] = [null, "It could not be loaded, or has changed since. Load the page again"];
    return;
  }
  link.replaceWith(lines);
  announce(lines);
}

/** @param {Element} inside */
function fieldOf(inside) {
  const field = inside.closest(".review")?.querySelector("textarea[name=line_comments]");
  return field instanceof HTMLTextAreaElement ? field : null;
}

/** Puts the editors' comments into the form, which keeps them as its draft. @param {HTMLTextAreaElement} field */
function gather(field) {
  const editors = all(field.closest(".review") ?? field, ".comment.own");
  const written = editors.map((it) => comments.get(it)).filter((comment) => comment?.text.trim());
  field.value = written.length > 0 ? JSON.stringify(written) : "";
  field.dispatchEvent(new Event("input", { bubbles: true }));
  count(field, written.length);
}

/** @param {HTMLTextAreaElement} field @param {number} number */
function count(field, number) {
  field.form?.querySelector(".tally")?.remove();
  const tally = make("span", { className: "tally" }, `${number} line ${number === 1 ? "comment" : "comments"}`);
  if (number > 0) field.form?.querySelector(".buttons")?.prepend(tally);
  field
    .closest(".review")
    ?.querySelector(".loose")
    ?.toggleAttribute("hidden", !document.querySelector(".loose .comment"));
}

/** @param {HTMLTextAreaElement} field @param {LineComment} comment */
function editor(field, comment) {
  const text = make("textarea", {
    value: comment.text,
    rows: 2,
    ariaLabel: `Your comment on ${comment.path}:${comment.line}`,
  });
  text.addEventListener("input", () => {
    comment.text = text.value;
    gather(field);
  });
  const remove = button("Remove", () => {
    const numbers = whole.previousElementSibling?.querySelector("button.numbers");
    whole.remove();
    gather(field);
    if (numbers instanceof HTMLElement) numbers.focus();
  });
  const address = make("code", {}, `${comment.path}:${comment.line}`);
  const whole = make(
    "div",
    { className: "comment own" },
    make("p", {}, address, make("code", { className: "quote" }, comment.quote), remove),
    text,
  );
  comments.set(whole, comment);
  return whole;
}

/** @param {HTMLElement} numbers */
const textOf = (numbers) => numbers.nextElementSibling?.textContent?.replace(/␍$/, "") ?? "";

/** @param {HTMLTextAreaElement} field */
const versionOf = (field) => field.form?.querySelector("[name=seen]")?.getAttribute("value") ?? "";

/**
 * The line that a comment is about. In a later version of the change, that may be the only one with the same words.
 * @param {Element} file @param {LineComment} comment @param {string} version
 */
function lineOf(file, { side, line, quote, seen }, version) {
  const same = all(file, "button.numbers").filter((it) => it.dataset.side === side && textOf(it) === quote);
  const hasMoved = seen !== version && same.length === 1 && /\w/.test(quote);
  return hasMoved ? same[0] : same.find((it) => Number(it.dataset.line) === line);
}

/** Moves each comment that is not under its line there, if that is on the page. @param {Element} review @param {HTMLTextAreaElement} field */
function place(review, field) {
  for (const loose of all(review, ".loose .comment")) {
    const comment = comments.get(loose);
    const file = all(review, ".file").find((it) => it.dataset.path === comment?.path);
    if (!comment || !file) continue;
    file.setAttribute("open", "");
    const numbers = lineOf(file, comment, versionOf(field));
    if (!numbers) continue;
    Object.assign(comment, { line: Number(numbers.dataset.line), seen: versionOf(field) });
    numbers.parentElement?.after(editor(field, comment));
    loose.remove();
  }
}

/** @param {Element} part */
function prepare(part) {
  for (const lines of part.matches(".lines") ? [part] : all(part, ".lines")) {
    lines.querySelector("button.numbers")?.setAttribute("tabindex", "0");
  }
  const review = part.closest(".review") ?? part.querySelector(".review");
  if (review) linkFindings(review);
  const field = review && fieldOf(review);
  if (!review || !field) return;
  if (part.contains(field)) unpack(review, field);
  place(review, field);
  if (review.querySelector(".comment.own")) gather(field);
}

/** Makes an editor for each comment in the field, in place of those that there are. @param {Element} review @param {HTMLTextAreaElement} field */
function unpack(review, field) {
  all(review, ".comment.own").forEach((earlier) => earlier.remove());
  const home = review.querySelector(".loose") ?? review;
  home.append(...JSON.parse(field.value || "[]").map((/** @type {LineComment} */ comment) => editor(field, comment)));
}

/** Has each place that a reviewer names lead to its line, if its file is in the change. @param {Element} review */
function linkFindings(review) {
  for (const named of all(review, "p > .place[data-path]")) {
    const file = all(review, ".file").find((it) => it.dataset.path === named.dataset.path);
    if (!file) continue;
    const link = make("a", { href: `#${file.id}` });
    link.addEventListener("click", (event) => {
      file.setAttribute("open", "");
      const numbers = file.querySelector(`.numbers[data-side=new][data-line="${Number(named.dataset.line)}"]`);
      if (!(numbers instanceof HTMLElement)) return;
      event.preventDefault();
      numbers.scrollIntoView({ block: "center" });
      numbers.focus();
    });
    named.replaceWith(link);
    link.append(named);
  }
}

/** @param {HTMLElement} numbers */
function beginComment(numbers) {
  const [field, row, path] = [
    fieldOf(numbers),
    numbers.parentElement,
    numbers.closest(".file")?.getAttribute("data-path"),
  ];
  if (!field || !row || !path) return;
  if (!row.nextElementSibling?.matches(".comment.own")) {
    const [line, side] = [Number(numbers.dataset.line), numbers.dataset.side ?? "new"];
    row.after(editor(field, { path, line, side, text: "", quote: textOf(numbers), seen: versionOf(field) }));
  }
  row.nextElementSibling?.querySelector("textarea")?.focus();
}

export function reviewChanges() {
  onEachPart(prepare);
  // Another tab has changed the comments.
  document.addEventListener("restored", ({ target }) => {
    const review = target instanceof Element && target.matches("[name=line_comments]") && target.closest(".review");
    const field = review && fieldOf(review);
    if (!review || !field) return;
    unpack(review, field);
    place(review, field);
    count(field, all(review, ".comment.own").length);
  });
  document.addEventListener(
    "toggle",
    ({ target }) => target instanceof Element && target.matches(".file[open]") && load(target),
    true,
  );
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element)) return;
    const numbers = target.closest("button.numbers");
    if (numbers instanceof HTMLElement) beginComment(numbers);
    const link = target.closest(".file-list a");
    document.getElementById(link?.getAttribute("href")?.slice(1) ?? "")?.setAttribute("open", "");
  });
  // Each file is one stop for Tab, and the arrows go from line to line.
  document.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !(event.target instanceof HTMLElement) || !event.target.matches("button.numbers")) return;
    const lines = all(event.target.closest(".files") ?? event.target, ".file[open] button.numbers");
    lines[lines.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
}
