// Everything can be reached: every pass and item, and every decision on a task.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { card, finish, follow, inspect, isTold, page, picture, press, sees, shows } from "./browser.mjs";
import { beside, commit, crew, job, propose, rondo, workflow } from "./workspace.mjs";

const nap = "target: 'activity:sleep', default_input: {seconds: 0}";
job(
  "wide",
  `steps:
  - {id: passes, loop: {items: [a, b, c], max_iterations: 3, steps: [{id: before, ${nap}}, {id: after, ${nap}}]}}
  - {id: all, fan_in: {join: {mode: all}}, fan_out: {items: '{{ range(130) | list }}', max_workers: 64, worker: {id: nap, ${nap}}}}`,
);
crew(
  "coder",
  `case $RONDO_STEP in
  *review) reply '{"approved": true, "summary": "Fine.", "findings": []}' ;;
  *) printf %s "$ENVELOPE" > ${beside("heard")}; echo "Hello, $$" >> greeting; reply '{"summary": "Added a greeting."}' ;;
esac`,
);
const [idea = ""] = propose("Rewrite it all");
workflow("default_crew = 'coder'\ncheck = 'true'");
commit();

const { id } = rondo("run", "wide");
await page.goto(`/runs/${id}`);
await follow("pass 0: completed");
await sees("Showing passes[0]");
await follow("before");
await page.getByRole("heading", { name: "passes[0]/before" }).waitFor();
await page.goto(`/runs/${id}`);
await follow("and 10 more");
await follow("Next →");
await picture("steps");
await follow("all[125]/nap");
await shows("completed");

await follow("Inbox");
await card("Rewrite it all").getByLabel("Comment").fill("Not now");
await press("Reject");
await isTold(`${idea} is rejected.`);
assert.equal(rondo("task", "show", idea).comments[0].text, "Not now");

// A task in review has its diff, and comments on that reach the agent of the built-in job's next run.
rondo("ship", "--new", "Greet the reader");
await follow("Review the task");
await press("Comment on line 1");
await page.keyboard.type("Use their name.");
await inspect("task-review");
await sees("What was merged stays merged.");
await press("Send back");
await isTold("TASK-2 is in the backlog.");
rondo("ship", "TASK-2");
assert.match(readFileSync(beside("heard"), "utf8"), /greeting:1\\n> Hello, \d+\\nUse their name\./);
await follow("Review the task");
await press("Mark done");
await isTold("TASK-2 is done.");
await finish();
