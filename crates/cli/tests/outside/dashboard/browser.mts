// A server, and a person's browser that is signed in to it. Whatever goes wrong on any page fails the script.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import axe from "axe-core";
import { type Locator, type Page, chromium } from "playwright-core";
import { setting } from "./workspace.mjs";

const { RONDO_SCREENSHOTS: screenshots, RONDO_ASSETS: assets } = process.env;
export const DESK = { width: 1280, height: 860 };
export const PHONE = { width: 390, height: 844 };

let server: ChildProcess;
process.on("exit", () => server.kill());

/** Starts the server, and gives its one-time link. */
export async function serve(address: string): Promise<string> {
  server = spawn(setting.rondo, ["serve", "--listen", address, "--json"], {
    env: setting.env,
    stdio: ["ignore", "pipe", "ignore"],
  });
  let told = "";
  for await (const piece of server.stdout!.iterator({ destroyOnReturn: false })) {
    told += piece;
    if (told.trimEnd().endsWith("}")) break;
  }
  void text(server.stdout!);
  return JSON.parse(told).sign_in_url;
}

export async function stopServer(): Promise<void> {
  server.kill("SIGKILL");
  await once(server, "exit");
}

const [link, browser] = await Promise.all([
  serve("127.0.0.1:0"),
  chromium.launch({ executablePath: setting.chromium }),
]);
export const { origin, host } = new URL(link);
const faults: string[] = [];

/** Another browser, which is not signed in. */
export async function stranger(options: { javaScriptEnabled?: boolean } = {}): Promise<Page> {
  const context = await browser.newContext({ viewport: DESK, baseURL: origin, ...options });
  context.setDefaultTimeout(Number(process.env.RONDO_PATIENCE ?? 90) * 1000);
  context.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
  context.on("weberror", (error) => faults.push(error.error().stack ?? ""));
  context.on("console", (line) => /Content.Security.Policy/.test(line.text()) && faults.push(line.text()));
  context.on("request", (request) => request.url().startsWith(origin) || faults.push(`it asked for ${request.url()}`));
  if (assets)
    await context.route("**/assets/*", (route) =>
      route.fulfill({ path: `${assets}/${route.request().url().split("/").pop()}` }),
    );
  return context.newPage();
}

export const page = await stranger();
await page.goto(link);

process.on("uncaughtException", async (error) => {
  console.error(
    error,
    `\n${page.url()}\n${await page
      .locator("body")
      .innerText()
      .catch(() => "")}`.slice(0, 5000),
    faults,
  );
  await browser.close();
  process.exit(1);
});

type Within = Page | Locator;
export const button = (name: string, within: Within = page) =>
  within.getByRole("button", { name, exact: true }).first();
export const follow = (name: string | RegExp, within: Within = page) =>
  within.getByRole("link", { name, exact: true }).first().click();
export const sees = (words: string | RegExp, within: Within = page) =>
  within.getByText(words).locator("visible=true").first().waitFor();
export const isTold = (words: string | RegExp) => sees(words, page.locator("#notices"));
export const shows = (status: string) => page.locator(`#status [data-status=${status}]`).waitFor();
export const card = (words: string) => page.locator("article", { hasText: words }).first();

/** Clicks a button, and again if the page says that a refresh came in between. */
export async function press(name: string, within: Within = page): Promise<void> {
  await button(name, within).click();
  const refusal = page.locator(".toast", { hasText: "The page changed as you clicked" });
  if (!(await refusal.isVisible())) return;
  await refusal.evaluate((toast) => toast.remove());
  await press(name, within);
}

/** Runs `act` on a page that does not refresh, as on a phone that has just woken. */
export async function withoutRefreshes(act: () => Promise<void>): Promise<void> {
  await page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })");
  await page.waitForTimeout(300);
  await act();
  await page.evaluate("delete document.hidden");
}

const isTooWide = () =>
  [document.documentElement, ...document.querySelectorAll(".table, .file")].some(
    (it) => it.scrollWidth > it.clientWidth,
  );

/** Checks the page as it stands: in dark on a phone, and in light on a desk. Pictures are of all four. */
export async function inspect(name: string): Promise<void> {
  await page.evaluate(() => document.querySelectorAll(".toast").forEach((toast) => toast.remove()));
  await page.evaluate(axe.source);
  for (const [size, colorScheme] of [
    [PHONE, "light"],
    [PHONE, "dark"],
    [DESK, "dark"],
    [DESK, "light"],
  ] as const) {
    const isChecked = (size === PHONE) === (colorScheme === "dark");
    if (!isChecked && !screenshots) continue;
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    if (screenshots)
      await page.screenshot({ path: `${screenshots}/${name}-${size.width}-${colorScheme}.png`, fullPage: true });
    if (!isChecked) continue;
    // Only colours and what scrolls differ between the two.
    const runOnly =
      size === PHONE ? ["color-contrast", "scrollable-region-focusable"] : ["wcag2a", "wcag2aa", "wcag21aa"];
    const { violations } = await page.evaluate<axe.AxeResults>(
      `axe.run(${JSON.stringify({ preload: false, runOnly, resultTypes: ["violations"] })})`,
    );
    for (const { id, nodes } of violations)
      faults.push(`${name} at ${size.width}: ${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`);
    if (await page.evaluate(isTooWide)) faults.push(`${name} at ${size.width}: it scrolls sideways`);
  }
}

/** `inspect`, only if pictures are being taken: for a page whose parts others have checked. */
export async function picture(name: string): Promise<void> {
  if (screenshots) await inspect(name);
}

export async function finish(): Promise<void> {
  assert.deepEqual(faults, []);
  await browser.close();
  process.exit(0);
}
