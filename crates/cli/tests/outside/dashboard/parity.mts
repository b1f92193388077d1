// The page does and says what the command line would.

import assert from "node:assert/strict";
import {
  button,
  finish,
  follow,
  inspect,
  isTold,
  page,
  picture,
  press,
  sees,
  shows,
  withoutRefreshes,
} from "./browser.mjs";
import { commit, crew, job, propose, rondo, workflow } from "./workspace.mjs";

crew(
  "coder",
  `case $RONDO_STEP in
  *review) reply '{"approved": true, "summary": "Fine.", "findings": []}' ;;
  *) date > made; reply '{"summary": "Made it."}' ;;
esac`,
);
const [first = ""] = propose("Add the table of refunds");
workflow("default_crew = 'coder'");
job("build", "steps: [{id: fetch, run: 'true'}, {id: compile, run: 'echo no such file >&2; false'}]");
commit();

await page.goto(`/runs/${rondo("run", "build").id}`);
await withoutRefreshes(async () => {
  job("build", "steps: [{id: fetch, run: 'true'}, {id: compile, run: 'true'}]");
  await press("Resume");
  await sees("has changed since you saw it");
});
await sees("Steps that would run differently: compile.");
await inspect("run-failed");
await press("Resume with the edits");
await isTold("Resumed, with today's definitions.");
await shows("completed");
commit();

await follow("compile", page.locator("#graph"));
await sees("no such file");
await sees("Attempt 2");
await picture("step-shell");

await page.goto(`/tasks/${first}`);
await press("Approve");
await sees(/tester, .* UTC/, page.locator(".facts div", { hasText: "Approved by" }));
await sees("so no tests run before delivery");
await sees("and pushes nothing");

// The catalog leads to the task, whose page knows what it depends on.
const second = rondo("task", "add", "--title", "Show refunds on the order page", "--depends-on", first).id;
await follow("Catalog");
await follow("ship");
await follow("Show refunds on the order page");
await sees(`${second} depends on ${first}`);
assert.equal(await button("Ship and merge").count(), 0);
await follow("Tasks");
await inspect("tasks");

// Ship does what the page said, or nothing.
await follow("Add the table of refunds");
await button("Ship and merge").waitFor();
await withoutRefreshes(async () => {
  workflow("default_crew = 'coder'\ncheck = 'test -e README.md'");
  commit();
  await press("Ship and merge");
  await sees("has changed since you saw it");
});
await press("Load the page again");
await sees("It must first pass");
await press("Ship and merge");
await isTold(`Shipping ${first}.`);
assert.equal(rondo("show", "last").input.mode, "local");

await finish();
