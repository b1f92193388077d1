// Reviewing a change: reading it, commenting on lines, seeing the next round, and approving.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { DESK, PHONE, card, finish, follow, inspect, isTold, page, picture, press, sees, shows } from "./browser.mjs";
import { PROMPT, answers, setUpShop, writes } from "./shop.mjs";
import { beside, crew, git, job, rondo } from "./workspace.mjs";

job(
  "change",
  `
description: Make a change, check and review it, and ask before it lands.
isolation: worktree
steps:
  - id: rounds
    loop:
      max_iterations: 2
      break_when: "{{ steps.sign_off.status }} == completed"
      on_exhausted: fail
      steps:
        - {id: implement, target: "activity:agent_implement"}
        - {id: check, target: "activity:workflow_check"}
        - id: review
          default_input: {crew: critic}
          spec:
            type: agent_loop
            instruction: Review the change.
            output_schema_json: {type: object, required: [approved], properties: {approved: {type: boolean}}}
        - {id: sign_off, continue_on_error: true, approve: "{{ input.prompt }}"}
  - {id: land, target: "activity:land"}
`,
);
setUpShop();
const first = {
  summary:
    "`paginate` rounded the number of pages down and counted pages from 0. Both are mended, with a test for the last page.",
};
const second = {
  summary:
    "A customer with no orders now has one empty page, and a page beyond the end gives the last one. Added a test for both.",
};
crew(
  "coder",
  `case $ENVELOPE in
  *rejected*) printf %s "$ENVELOPE" > ${beside("heard")}; ${writes("second")}; ${answers("second", second, 0.19)} ;;
  *) ${writes("first")}; ${writes("bulk")}; rm -r src/legacy; ${answers("first", first, 0.34)} ;;
esac`,
);

await sees("Nothing is waiting for you.");
await inspect("inbox-empty");
const { id } = rondo("run", "change", "--crew", "coder", "--input", `prompt=${PROMPT}`);
await sees("Round 1 of 2", card(PROMPT));
await follow("Review the change");

// Every file is listed. A lock file and a long one are folded, and load when they are opened.
const file = (path: string) => page.locator(`.file[data-path="${path}"]`);
assert.equal(await page.locator(".file-list li").count(), 6);
assert.match(await page.locator(".file-list li", { hasText: "orders.csv" }).innerText(), /\+450/);
assert.equal(await file("package-lock.json").locator(".line").count(), 0);
assert.deepEqual(await file("src/pager.mjs").locator(".added mark").first().allInnerTexts(), ["ceil"]);
await sees("which the pager does not expect");
await page.locator(".file-list").getByText("orders.csv").click();
await sees("449,customer-1");
await page.getByText("300,customer-6").scrollIntoViewIfNeeded();
assert.equal(
  Math.round((await file("test/fixtures/orders.csv").locator("summary").boundingBox())?.y ?? -1),
  0,
  "its name stays in sight",
);
await file("test/fixtures/orders.csv").locator("summary").click();

await press("Comment on line 5", file("src/pager.mjs"));
await page.keyboard.type("With no orders this is 0, and the footer says page 1 of 0.");
await page.setViewportSize(PHONE);
await press("Comment on removed line 6", file("src/pager.mjs"));
await page.keyboard.type("Keep the page within range.");
await page.setViewportSize(DESK);
await sees("2 line comments");
await page.getByLabel("A rejection goes to the agent of round 2").fill("Close. Two edge cases.");
await press("Reject");
await isTold("Rejected, with comments on 2 lines.");
assert.equal(new URL(page.url()).pathname, "/", "a decision leaves you in the inbox");

// The job passes nothing on by itself, and the next agent hears it all the same.
await sees("Round 2 of 2, the last");
await picture("inbox-review");
const heard: string = JSON.parse(readFileSync(beside("heard"), "utf8")).input.rejection;
for (const part of [
  "Close. Two edge cases.",
  "src/pager.mjs:5\n>   const pages = Math.ceil(orders.length / size);\nWith no orders",
  "src/pager.mjs:6 (a removed line",
]) {
  assert.ok(heard.includes(part), heard);
}
await follow("Review the change", card("Round 2"));
for (const words of ["Close. Two edge cases.", "has one empty page", "node --test test/", "This is the last round"])
  await sees(words);
assert.equal(await page.locator(".comment.own").count(), 0, "comments that were sent are no draft any more");
assert.equal(await page.locator(".tag.fresh").count(), 2);
await inspect("review");

await follow("Since the last review: 2 files");
await sees("the footer says", file("src/pager.mjs"));
assert.equal(await page.locator(".file").count(), 2);
await press("Comment on line 6", file("src/pager.mjs"));
await page.keyboard.type("Good. This also covers ?page=0.");
if (process.env.RONDO_SCREENSHOTS) {
  await page.setViewportSize({ width: 1280, height: 1120 });
  await page.evaluate(() => scrollTo(0, 0));
  await page.screenshot({ path: `${process.env.RONDO_SCREENSHOTS}/readme.png` });
  await inspect("review-since");
}
await press("Approve");
await isTold("Approved, with a comment on one line.");

await page.goto(`/runs/${id}`);
await shows("completed");
assert.match(git("show", "main:src/pager.mjs"), /Math\.max\(1/);
await sees("by tester", page.locator("#decisions"));
await inspect("run");
await follow("Receipt");
for (const words of ["Merged into main", "in a clean folder", "By tester"]) await sees(words);
await inspect("receipt");
await follow("Change");
await sees("6 files");
await picture("change");
await finish();
