// An action is about what the person saw.

import assert from "node:assert/strict";
import { button, card, finish, follow, isTold, inspect, page, press, sees, withoutRefreshes } from "./browser.mjs";
import { commit, crew, job, propose, reaches, rondo } from "./workspace.mjs";

const [first = "", second = "", third = ""] = propose("First idea", "Second idea", "Third idea");
const status = (id: string) => rondo("task", "show", id).status;
job("gate", "steps: [{id: ask, approve: '{{ input.prompt }}'}]");
job("spend", "budget: {max_cost_usd: 0.1}\nsteps: [{id: one, agent: Go.}, {id: two, agent: Go.}]");
crew("coder", "reply 0");
commit();

// Rows and focus stay where they are, whatever comes and goes above them.
const approve = button("Approve", card("Second idea"));
await approve.focus();
const place = await approve.boundingBox();
rondo("task", "update", first, "--status", "backlog");
const one = rondo("run", "gate", "--input", "prompt=Gate one?");
await sees("No longer waiting", card("First idea"));
await sees("Gate one?");
assert.deepEqual(await approve.boundingBox(), place);
assert.ok(await button("Approve", card("First idea")).isDisabled());
await page.keyboard.press("Enter");
await isTold(`${second} is in the backlog.`);
await page.keyboard.press("Enter");
assert.deepEqual([first, second, third].map(status), ["backlog", "backlog", "proposed"]);

// A task that was reworded is not approved unread.
await withoutRefreshes(async () => {
  rondo("task", "update", third, "--description", "And drop the database.");
  await press("Approve", card("Third idea"));
  await sees("has changed since you saw it");
});
assert.equal(status(third), "proposed");
await sees("This has changed", card("Third idea"));
await inspect("inbox-outdated");
await press("Show it as it is now", card("Third idea"));
await sees("And drop the database.");

// Nor does the same button mark a task done.
await withoutRefreshes(async () => {
  rondo("task", "update", third, "--status", "review", "--force");
  await press("Approve", card("Third idea"));
  await sees("has changed since you saw it");
});
assert.equal(status(third), "review");

const spent = rondo("run", "spend", "--crew", "coder");
await card("Budget used up").getByLabel("Cost").fill("5");
await withoutRefreshes(async () => {
  rondo("cancel", spent.id);
  await press("Raise and resume");
  await sees("has changed since you saw it", card("Budget used up"));
});
await reaches(spent.id, "cancelled");

// Going back puts a comment under its own approval, or under none.
rondo("run", "gate", "--input", "prompt=Gate two?");
rondo("run", "gate", "--input", "prompt=Gate three?");
await page.reload();
await card("Gate one?").getByLabel("Comment").fill("About one");
await card("Gate three?").getByLabel("Comment").fill("About three");
await follow("Runs");
await sees("Created");
rondo("approve", one.id);
await page.goBack();
await page.waitForFunction(() => [...document.querySelectorAll("textarea")].some((it) => it.value === "About three"));
assert.equal(await card("Gate two?").getByLabel("Comment").inputValue(), "");
assert.equal(await card("Gate three?").getByLabel("Comment").inputValue(), "About three");
await finish();
