// Uses the dashboard in Chromium as a person would: dashboard.mjs CHROMIUM SIGN_IN_URL [SCREENSHOT_FOLDER].
// It runs in the workspace that dashboard.rs sets up.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [executablePath, signInUrl = "", screenshots] = process.argv.slice(2);
const origin = new URL(signInUrl).origin;
const browser = await chromium.launch({ executablePath });
const page = await (await browser.newContext({ viewport: { width: 1280, height: 860 } })).newPage();
page.setDefaultTimeout(90_000);

const faults: string[] = [];
page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && faults.push(line.text()));
page.on("request", (request) => request.url().startsWith(origin) || faults.push(`it asked for ${request.url()}`));

/** Checks the page as it stands: in light on a desktop, and in dark on a phone. */
async function inspect(name: string): Promise<void> {
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of [[390, "dark"], [1280, "light"]] as const) {
    await page.setViewportSize({ width, height: 860 });
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
    for (const { id, nodes } of violations.filter(({ impact }) => impact === "serious" || impact === "critical")) {
      faults.push(`${name} at ${width}: ${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      faults.push(`${name} at ${width}: it scrolls sideways`);
    }
    if (screenshots) await page.screenshot({ path: `${screenshots}/${name}-${width}.png`, fullPage: true });
  }
}

const follow = (name: string | RegExp) => page.getByRole("link", { name, exact: true }).first().click();
const press = (name: string) => page.getByRole("button", { name, exact: true }).first().click();
const sees = (text: string) => page.getByText(text).first().waitFor();
const reaches = (status: string) => page.locator(`#facts .status[data-status=${status}]`).waitFor();

async function start(job: string, prompt?: string): Promise<void> {
  await follow("Catalog");
  await follow(job);
  if (prompt) await page.getByLabel("prompt").fill(prompt);
  if (job === "release") await inspect("job");
  await press("Start");
  await sees("Started.");
}

await page.goto(origin);
await inspect("sign-in");
await page.goto(signInUrl);
await sees("Nothing is waiting for you.");
assert.equal(await page.evaluate(() => document.cookie), "", "the cookie is HttpOnly");
await inspect("empty-inbox");

// A run moves on while its page stays loaded.
await start("release", "Make the greeting friendlier.");
const run = page.url();
await page.evaluate("window.stayed = true");
await page.locator(".node[data-shape=fan-out][data-status=in_progress]").waitFor();
await inspect("run-in-progress");
writeFileSync("../go", "");
await reaches("waiting");
assert.equal(await page.evaluate("window.stayed"), true);

await follow("Inbox");
await sees("What the reviewers said");
await sees("+Hello, friend");
await inspect("inbox");
await page.getByLabel("Comment").fill("Not before Monday");
await press("Reject");
await reaches("failed");
await sees("Not before Monday");
await inspect("run-failed");

await press("Resume");
await press("Approve");
await page.getByLabel("staging").check();
await inspect("quiz");
await press("Submit answers");
await reaches("completed");
await inspect("run-completed");

await follow("refine");
await sees("Round 2");
await sees("Too curt");
await inspect("refinement");

await page.goto(run);
await follow("announce");
await page.locator("#output").getByText("<script>alert('agent')</script>").waitFor();
await page.locator("#tools .status[data-status=denied]").waitFor();
await inspect("agent-step");

await start("roundtable", "Greet.");
await reaches("completed");
await page.locator("#graph").getByRole("link").first().click();
await sees("Proposals");
await sees("Final plan");
await inspect("roundtable");

// An item that was settled elsewhere says so, and can no longer be sent.
await start("gate");
await reaches("waiting");
const other = await page.context().request.post(`${page.url()}/cancel`, {
  form: { form_token: await page.locator("[name=form_token]").first().inputValue() },
});
assert.ok(other.ok());
await sees("This is no longer waiting");
assert.ok(await page.getByRole("button", { name: "Approve" }).isDisabled());

await start("forever");
await reaches("in_progress");
await press("Cancel run");
await reaches("cancelled");

await follow("Tasks");
await page.getByLabel("Title").fill("Escape <b>this</b> title");
await press("Add task");
await inspect("tasks");
await follow("Escape <b>this</b> title");
await page.getByRole("button", { name: "Ship" }).waitFor();
await inspect("task");

for (const section of ["Runs", "Catalog", "Routines", "Usage"]) {
  await follow(section);
  await page.getByRole("heading", { name: section, level: 1 }).waitFor();
  await inspect(section.toLowerCase());
}
await page.goto(`${origin}/runs/unknown`);
await sees("unknown run");
await inspect("error");

await browser.close();
assert.deepEqual(faults, []);
