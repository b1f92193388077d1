// Figures agree: between Runs, Usage and the command line.

import assert from "node:assert/strict";
import { finish, follow, inspect, page, press, sees } from "./browser.mjs";
import { commit, crew, job, rondo } from "./workspace.mjs";

crew("coder", "reply 0");
const names = Array.from({ length: 15 }, (_, n) => `chore${n}`);
for (const name of names) job(name, "steps: [{id: work, agent: Go., default_input: {crew: coder}}]");
const calls = names.map(
  (name) => `  - {id: ${name}, target: 'activity:invoke_and_wait', default_input: {job_name: ${name}}}`,
);
job("parent", `steps:\n  - {id: plan, agent: Go., default_input: {crew: coder}}\n${calls.join("\n")}`);
commit();
rondo("run", "parent");

await follow("Runs");
await sees("$0.25 ($4.00 with children)");
const costs = await page.locator("td[data-label=Cost]").allInnerTexts();
assert.equal(
  costs.reduce((sum, cost) => sum + Number.parseFloat(cost.slice(1)), 0),
  4,
);
for (const time of await page.locator("time").allInnerTexts()) assert.match(time, / UTC$/);

await follow("Usage");
await page.getByLabel("Period").selectOption("7");
await press("Show");
const usage = rondo("usage", "--days", "7");
assert.equal(usage.total.cost_usd, 4);
assert.equal(Math.floor((Date.now() - Date.parse(usage.first_day)) / 86_400_000), 6);
await sees(`From ${usage.first_day} until now, UTC`);
await sees("$4.00", page.locator(".totals"));
assert.equal(await page.getByRole("table", { name: "By job" }).locator("tbody tr").count(), 16);
await inspect("usage");
await finish();
