// Twice equals once.

import assert from "node:assert/strict";
import { button, finish, follow, isTold, page, sees, shows } from "./browser.mjs";
import { commit, job, rondo } from "./workspace.mjs";

job("gate", "steps: [{id: ask, approve: 'Go on?'}]");
commit();

// Each form reaches the server three times at once, as it may from a browser without scripts. All get one answer.
await page.route("**/*", async (route) => {
  if (route.request().method() !== "POST") return route.fallback();
  const responses = await Promise.all([route.fetch(), route.fetch(), route.fetch()]);
  assert.equal(new Set(await Promise.all(responses.map((response) => response.text()))).size, 1);
  await route.fulfill({ response: responses[2] });
});

await follow("Catalog");
await follow("gate");
// Until its scripts have loaded, a form is answered with a page, and no two of those are the same.
await page.waitForLoadState();
await button("Start").dblclick();
await isTold("Started.");
await page.waitForLoadState();
await button("Approve").dblclick();
await isTold("Approved.");
await shows("completed");
assert.equal(await page.locator(".refusal, .toast.problem").count(), 0);
assert.equal(rondo("runs").length, 1);

// The same words, typed again, are another task.
await follow("Tasks");
await page.waitForLoadState();
for (const id of ["TASK-1", "TASK-2"]) {
  await page.getByLabel("Title").fill("Escape <b>this</b> title");
  await button("Add task").dblclick();
  await isTold(`Added ${id}.`);
}
await sees("Escape <b>this</b> title");
assert.equal(rondo("task", "list").length, 2);
await finish();
