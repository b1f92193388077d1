// Candidates and forks side by side, a loop's rounds, and the landing queue.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { finish, follow, inspect, isTold, page, press, sees, shows } from "./browser.mjs";
import { PROMPT, answers, setUpShop, writes } from "./shop.mjs";
import { beside, crew, job, reaches, rondo, write } from "./workspace.mjs";

job(
  "mend",
  "isolation: worktree\nsteps: [{id: implement, target: 'activity:agent_implement'}, {id: check, target: 'activity:workflow_check'}]",
);
job(
  "note",
  `max_active_runs: 0\nisolation: worktree\nsteps: [{id: write, run: 'date > "$INPUT_PROMPT"'}, {id: land, target: 'activity:land'}]`,
);
job(
  "greet",
  `
steps:
  - id: refine
    spec:
      type: refinement_loop
      config:
        agents: [{persona_id: engineer, role: generator}, {persona_id: reviewer, role: reviewer, model_id: critic}]
        stop_conditions: {max_iterations: 3}
        output_contract: {type: text, description: The change.}
`,
);
setUpShop(`while [ -e ${beside("hold")} ]; do sleep 0.1; done; node test/pager.test.mjs`);
crew("swift", `${writes("wrong")}; ${answers("swift", { summary: "Rounded the number of pages." }, 0.06)}`);
crew("steady", `${writes("first")}; ${answers("steady", { summary: "Rounded up, and counted pages from 1." }, 0.21)}`);
crew(
  "thorough",
  `${writes("second")}; ${answers("thorough", { summary: "Rounded up, and kept the page within range, also with no orders." }, 0.48)}`,
);
crew(
  "judge",
  `case $ENVELOPE in *'+  const pages = Math.max'*'+  const pages = Math.ceil'*) n=0 ;; *) n=1 ;; esac
reply "{\\"winner\\": $n, \\"reason\\": \\"Both mend the last page. This one also handles a customer with no orders.\\"}"`,
);

const best = rondo(
  "run",
  "best_of",
  "--input",
  `prompt=${PROMPT}`,
  "--input",
  'crews=["swift","steady","thorough"]',
  "--input",
  "judge=judge",
);
await page.goto(`/runs/${best.id}`);
await follow("Candidates");
const columns = page.locator(".side-by-side > *");
await sees("also handles a customer");
assert.equal(
  new Set(await columns.evaluateAll((all) => all.map((it) => it.getBoundingClientRect().top))).size,
  1,
  "they stand side by side",
);
await sees("failed", columns.filter({ hasText: "swift" }));
await sees("adopted", columns.filter({ hasText: "thorough" }));
await sees("Math.max(1", columns.filter({ hasText: "thorough" }));
await inspect("candidates");

const { id } = rondo("run", "mend", "--crew", "swift", "--input", `prompt=${PROMPT}`);
await page.goto(`/runs/${id}`);
await follow("implement", page.locator("#graph"));
await page.getByText("Fork from this step").click();
await page.getByLabel("A note for the agent").fill("Pages count from 1.");
await page.getByLabel("steady").check();
await page.getByLabel("thorough").check();
await press("Fork");
await isTold("Started 2 forks.");
await columns.filter({ hasText: "thorough" }).getByText("completed").waitFor();
await columns.filter({ hasText: "steady" }).getByText("completed").waitFor();
await sees("failed", columns.filter({ hasText: "First run" }));
await sees("Pages count from 1.");
await inspect("forks");
for (const fork of rondo("runs", "--job", "mend")) {
  const took = Date.parse(fork.finished_at) - Date.parse(fork.started_at) - (fork.idle_ms ?? 0);
  const worked = rondo("compare", id, fork.id).at(-1).worked_ms;
  assert.ok(Math.abs(took - worked) < 50, `it worked for ${worked} ms, and the list has ${JSON.stringify(fork)}`);
}

await page.goto(`/runs/${rondo("run", "greet", "--input", "prompt=Greet the reader.").id}`);
await follow("refine", page.locator("#graph"));
for (const words of ["Round 2", "Too curt", "Hello, friend"]) await sees(words);
await inspect("rounds");
await page.goto(`/runs/${rondo("run", "roundtable", "--input", "prompt=Greet.").id}`);
await page.locator("#graph").getByRole("link").first().click();
for (const words of ["Proposals", "Final plan"]) await sees(words);

write(beside("hold"), "");
await follow("Landing");
await sees("Nothing is landing now.");
const leader = rondo("run", "note", "--input", "prompt=NEWS", "--detach");
await sees("in a clean folder");
const follower = rondo("run", "note", "--input", "prompt=NOTES", "--detach");
await sees("number 2 of 2 in the queue");
await inspect("landing");
await follow(follower.id);
await sees("number 2 of 2 in the queue");
await press("Cancel run");
await shows("cancelled");
rmSync(beside("hold"));
await reaches(leader.id, "completed");
await follow("Runs");
await sees("completed", page.getByRole("row").filter({ hasText: leader.id }));
await inspect("runs");
await finish();
