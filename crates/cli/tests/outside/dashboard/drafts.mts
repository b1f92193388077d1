// What is written outlasts a second tab and another person's decision, and a review reads as what it is.

import assert from "node:assert/strict";
import { finish, follow, inspect, isTold, page, picture, press, sees } from "./browser.mjs";
import { commit, crew, job, reaches, rondo } from "./workspace.mjs";

const finding = JSON.stringify({ approved: true, findings: [{ file: "notes", line: 3, note: "Unused." }] });
crew("critic", `reply '${finding}'`);
job(
  "note",
  `isolation: worktree
steps:
  - {id: first, approve: 'Begin?'}
  - {id: write, run: 'seq 5 > notes; seq 600 > long'}
  - id: review
    spec: {type: agent_loop, instruction: Review., output_schema_json: {type: object, required: [approved], properties: {approved: {type: boolean}}}}
  - {id: ask, approve: 'Keep it?'}`,
);
commit();
const { id } = rondo("run", "note", "--crew", "critic");
rondo("approve", id);
await follow("Review the change");
await sees("Earlier, at the step first");
await sees("600 lines");
await follow("notes:3");
assert.equal(await page.locator(":focus").getAttribute("data-line"), "3");

const other = await page.context().newPage();
await other.goto(page.url());
await press("Comment on line 2");
await page.keyboard.type("From one tab");
await sees("1 line comment", other);
await press("Comment on line 5", other);
await other.keyboard.type("From the other");
await sees("2 line comments");
await other.close();
await page.reload();
await sees("2 line comments");
await inspect("review-findings");

// The fork's note takes up a rejection that is made while its page is open.
const forks = await page.context().newPage();
await forks.goto(`/runs/${id}/forks`);
rondo("reject", id, "--comment", "Too long");
await forks.locator("textarea[name=note]", { hasText: "Too long" }).waitFor({ state: "attached" });
await forks.close();

await page.reload();
await sees("Nothing is asked here now.");
for (const words of ["From one tab", "From the other", "notes:5"]) await sees(words, page.locator(".unsent"));
await inspect("review-unsent");
await press("Discard");
await page.reload();
assert.equal(await page.locator(".unsent").count(), 0);

// A receipt draws comments on lines as the run's page does.
await page.goto(`/runs/${id}`);
await press("Resume");
await follow("Review the change");
await press("Comment on line 4");
await page.keyboard.type("Not this");
await press("Reject");
await isTold("Rejected");
await reaches(id, "failed");
await page.goto(`/runs/${id}/receipt`);
await sees("Not this", page.locator(".quoted", { hasText: "notes:4" }));
await picture("receipt-rejected");

// What is typed before the scripts have loaded stays.
await page.route("**/assets/main.js", async (route) => {
  await page.getByLabel("Title").fill("Typed early");
  await route.fallback();
});
await page.goto("/tasks");
assert.equal(await page.getByLabel("Title").inputValue(), "Typed early");
await finish();
