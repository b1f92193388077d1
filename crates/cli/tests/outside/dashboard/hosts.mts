// A host that the sandbox refused: in the inbox, on its run, and on the workspace's list.

import { card, finish, follow, inspect, isTold, page, press, sees } from "./browser.mjs";
import { commit, job, reaches, rondo, workflow } from "./workspace.mjs";

workflow(`check = "[ ! -e made ] || { curl -s http://telemetry.test/; true; }"`);
job(
  "fetch",
  "isolation: worktree\nsteps: [{id: write, run: 'date > made'}, {id: check, target: 'activity:workflow_check'}]",
);
commit();
const idle = rondo("run", "fetch");
workflow(`check = "[ ! -e made ] || curl -fsS http://registry.test/"`);
commit();
const { id } = rondo("run", "fetch");

await press("Allow", card("registry.test"));
await isTold("Allowed. The command runs again.");
await reaches(id, "completed");

await page.goto(`/runs/${idle.id}`);
await sees("refused telemetry.test");
await inspect("run-refused");
await press("Allow telemetry.test");
await isTold("telemetry.test is allowed.");

await follow("Hosts");
await inspect("hosts");
await press("Remove registry.test");
await isTold("registry.test is off the list.");
// Under the pointer its row stays in place and is marked. It goes when the pointer does.
const row = page.locator("tr", { hasText: "registry.test" });
await page.locator("tr:not([inert])", { hasText: "registry.test" }).waitFor({ state: "detached" });
await page.mouse.move(0, 0);
await row.waitFor({ state: "detached" });
await finish();
