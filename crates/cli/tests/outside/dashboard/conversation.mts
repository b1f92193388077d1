// A real agent CLI's step as a conversation: following it, steering it, and answering its question.

import assert from "node:assert/strict";
import { finish, follow, inspect, isTold, page, press, sees, shows } from "./browser.mjs";
import { commit, job, rondo, write } from "./workspace.mjs";

write("pager.sh", "# How many pages $1 orders fill, at $2 to a page.\necho $(($1 / $2))\n");
write(
  "test.sh",
  `failed=0
for case in "40 20 2" "45 20 3"; do
  set -- $case
  if [ "$(sh pager.sh $1 $2)" = $3 ]; then printf '\\033[32m✔\\033[0m %s orders fill %s pages\\n' $1 $3
  else printf '\\033[1;31m✖ %s orders fill %s pages\\033[0m\\n' $1 $3; failed=1; fi
done
exit $failed
`,
);
job(
  "mend",
  "isolation: none\nsteps: [{id: implement, spec: {type: agent_loop, instruction: Mend the pager., may_ask: true, tools: [orbit.task.list], on_denial: continue}}]",
);
commit();
const { id } = rondo("run", "mend", "--detach");
await page.goto(`/runs/${id}`);
await page.evaluate("window.stayed = true");
await page.locator("#graph").getByRole("link", { name: "implement" }).waitFor();
assert.equal(await page.evaluate("window.stayed"), true);
await follow("implement", page.locator("#graph"));

await page.locator(".call", { hasText: "until" }).getByText("running").waitFor();
await sees("exit 1");
assert.equal(await page.locator(".call .output [data-colour=red]").innerText(), "✖ 45 orders fill 3 pages");
assert.match(await page.locator(".call .line.added").innerText(), /\$1 \+ \$2 - 1/);
await sees(/\d tokens, \$0\.\d/, page.locator(".launch > header"));

await page.getByLabel("Tell the agent something").fill("Leave test.sh as it is.");
await press("Send");
await isTold("message");
await sees("Leave test.sh as it is.", page.locator(".message.person"));
assert.equal(await page.getByLabel("Tell the agent something").inputValue(), "");
write("go", "");

await press("An error");
await page.locator("button.option").first().click();
await press("An error");
assert.equal(await page.getByLabel("Your answer").inputValue(), "An error");
await inspect("step");
await press("Answer");
await isTold("The agent goes on with your answer.");
await shows("completed");
await sees("<script>alert('agent')</script>", page.locator(".conversation"));
assert.equal(await page.locator(".launch").count(), 2);
assert.equal(await page.locator(".message.person [data-status=delivered]").count(), 2);
await finish();
