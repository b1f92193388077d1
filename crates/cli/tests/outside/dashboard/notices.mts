// A notice is true.

import assert from "node:assert/strict";
import {
  button,
  card,
  finish,
  follow,
  inspect,
  isTold,
  page,
  press,
  sees,
  shows,
  withoutRefreshes,
} from "./browser.mjs";
import { beside, commit, crew, job, propose, reaches, rondo, write } from "./workspace.mjs";

crew("coder", "reply 0");
job(
  "child",
  "steps: [{id: one, agent: Go., default_input: {crew: coder}}, {id: two, agent: Go., default_input: {crew: coder}}]",
);
job(
  "parent",
  "budget: {max_cost_usd: 0.1}\nsteps: [{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}]",
);
job(
  "quiz",
  `steps:
  - id: readiness
    default_input: {prompt: One question before it goes out.}
    spec: {type: quiz, config: {quiz: {pass_score: 1, questions: [{id: where, prompt: "Where does it go first?", options: [staging, production], answer: staging}]}}}`,
);
job("gate", "steps: [{id: ask, approve: 'Publish the release?'}]");
job(
  "many",
  "steps: [{id: all, fan_in: {join: {mode: all}}, fan_out: {items: '{{ range(35) | list }}', max_workers: 35, worker: {id: ask, approve: 'Item {{ item }}?'}}}]",
);
job("held", `steps: [{id: wait, run: 'until [ -e ${beside("go")} ]; do sleep 0.1; done'}]`);
job("needy", "input_schema_json: {type: object, required: [version]}\nsteps: [{id: say, run: 'true'}]");
for (const [name, target] of [
  ["nightly", "gate"],
  ["weekly", "needy"],
]) {
  write(
    `.orbit/routines/${name}.yaml`,
    `{schemaVersion: 1, name: ${name}, target: 'job:${target}', trigger: {cron: '0 3 29 2 *'}}`,
  );
}
const [idea = ""] = propose("Cache the list of orders");
commit();
const [parent, quiz, gate] = ["parent", "quiz", "gate"].map((name) => rondo("run", name));
await page.reload();
await inspect("inbox");

// A child waits for its parent's budget, so the card is the parent's. A limit that is still too low is refused.
const budget = card("Budget used up");
await sees(parent.id, budget);
await budget.getByLabel("Cost").fill("0.2");
await press("Raise and resume");
await sees("It would stop again at once: $0.25 spent", budget);
await budget.getByLabel("Cost").fill("2");
await press("Raise and resume");
await isTold("The budget is raised.");
await reaches(parent.id, "completed");

await press("Submit answers");
await sees("It needs an answer.");
await page.getByLabel("production").check();
await press("Submit answers");
await isTold("The quiz was not passed: 0% of the answers were right.");
await reaches(quiz.id, "failed");

await withoutRefreshes(async () => {
  rondo("reject", gate.id);
  await press("Approve", card("Publish the release?"));
  await sees("This was already rejected by tester, so your decision was not taken.");
});

// However many items come before it, one that waits still does.
// The page must not see some of them early, since it would keep those beside the first thirty.
await withoutRefreshes(async () => void rondo("run", "many"));
await sees("Show more (5 not shown)");
assert.ok(await button("Approve", card("Cache the list")).isEnabled());
await follow(/Show more/);
await sees("Item 34?");
rondo("cancel", "last");
assert.equal(rondo("task", "show", idea).status, "proposed");

await page.goto(`/runs/${rondo("run", "held", "--detach").id}`);
await shows("in_progress");
await page.evaluate(() => getSelection()?.selectAllChildren(document.querySelector("main")!));
write(beside("go"), "");
await shows("completed");

rondo("routine", "enable");
await follow("Routines");
const routine = (name: string) => page.getByRole("row").filter({ hasText: name });
await sees("active", routine("nightly"));
await sees("failing", routine("weekly"));
await sees("version", routine("weekly"));
await inspect("routines");
await finish();
