// Input arrives as it was typed, and text is shown as it is.

import assert from "node:assert/strict";
import { finish, follow, inspect, isTold, page, press, sees } from "./browser.mjs";
import { commit, job, rondo, write } from "./workspace.mjs";

const PROMPT = "\nMove __init__.py, src/*.rs and tests/*.rs.\n  1. Keep a\\_b, <b>tags</b> and &amp;\n# Done";
write(
  ".orbit/resources/activities/deploy.yaml",
  `
schemaVersion: 2
kind: Activity
metadata: {name: deploy}
spec: {type: approval, description: Deploy., input_schema_json: {type: object, required: [region], properties: {region: {type: string}}}}
`,
);
job(
  "release",
  `
description: Build a release, and deploy it.
default_input: {flags: --force, retries: 3}
input_schema_json: {type: object, required: [prompt], properties: {replicas: {enum: [1, 2, 4], description: How many to run.}}}
steps: [{id: deploy, target: "activity:deploy"}]
`,
);
commit();

await follow("Catalog");
await inspect("catalog");
await follow("release");
const field = (name: string) => page.locator(`[name="input.${name}"]`);
async function isRefusedAt(name: string, why: string): Promise<void> {
  await press("Start");
  await page.locator(`label:has([name="input.${name}"][aria-invalid]) + .refusal`, { hasText: why }).waitFor();
  assert.doesNotMatch(await page.locator("form.fields").innerText(), /--input/);
}
await field("flags").fill("");
await field("retries").fill("");
await field("replicas").selectOption("4");
await isRefusedAt("retries", "must be of type number");
await field("retries").fill("5");
await isRefusedAt("prompt", "required");
await field("prompt").fill(PROMPT);
await isRefusedAt("region", "required");
await inspect("job");
await field("region").fill("007");
await page.getByText("Crew, model and more input").click();
await page.getByLabel("More input").fill('{"canary": [1]}');
await press("Start");
await isTold("Started.");
assert.deepEqual(rondo("show", "last").input, {
  flags: "",
  retries: 5,
  replicas: 4,
  prompt: PROMPT,
  region: "007",
  canary: [1],
});

await sees("Approval");
for (const place of ["#input", "article"]) {
  assert.equal(await page.locator(`${place} .prose`, { hasText: "Move" }).textContent(), PROMPT);
}
await finish();
