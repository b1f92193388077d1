// One bad run breaks no other.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, rmSync } from "node:fs";
import { button, card, finish, follow, inspect, page, picture, sees, shows } from "./browser.mjs";
import { commit, job, rondo, setting } from "./workspace.mjs";

job(
  "note",
  `isolation: worktree\nsteps: [{id: write, run: 'echo "$INPUT_PROMPT" > notes'}, {id: ask, approve: 'Keep it?'}]`,
);
commit();
const [bad, good] = ["doomed", "sound"].map((word) => rondo("run", "note", "--input", `prompt=${word}`).id);
const blobs = `${setting.env.RONDO_HOME}/store/blobs`;
readdirSync(blobs)
  .filter((name) => readFileSync(`${blobs}/${name}`).includes("+doomed"))
  .forEach((name) => rmSync(`${blobs}/${name}`));

assert.equal((await page.reload())?.status(), 200);
await sees("This cannot be shown", card(bad));
await sees("is missing from the store", card(bad));
await sees("Restore it from a backup", card(bad));
await picture("inbox-damaged");
assert.equal(await button("Approve", card(bad)).count(), 0);
await follow("Review the change", card(good));
await sees("sound");

await page.goto(`/runs/${bad}`);
await sees("This cannot be shown");
await button("Cancel run").click();
await shows("cancelled");

await page.goto("/runs/unknown");
await sees("Unknown run");
await inspect("error");
await finish();
