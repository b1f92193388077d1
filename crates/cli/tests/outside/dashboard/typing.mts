// What is typed is not lost: not when the files change, nor when the server restarts.

import assert from "node:assert/strict";
import {
  finish,
  follow,
  host,
  inspect,
  isTold,
  page,
  picture,
  press,
  sees,
  serve,
  stopServer,
  stranger,
} from "./browser.mjs";
import { commit, job, reaches, rondo, write } from "./workspace.mjs";

job(
  "note",
  `isolation: worktree\nsteps: [{id: write, run: 'printf "one\\ntwo\\nthree\\n" > notes'}, {id: ask, approve: 'Keep it?'}]`,
);
commit();
const { id, worktree } = rondo("run", "note");
assert.equal(await page.evaluate(() => document.cookie), "", "the cookie is HttpOnly");
await follow("Review the change");
const review = page.url();
await page.locator("[name=comment]").fill("A long thought");
for (const line of [2, 3]) {
  await press(`Comment on line ${line}`);
  await page.keyboard.type(`About line ${line}`);
}

// A comment follows its line. One whose line is gone stays in sight, and is sent too.
write(`${worktree}/notes`, "zero\nhalf\none\ntwo\n");
await press("Reject");
await sees("The files changed after you were asked");
await press("Show it as it is now");
await sees("half");
assert.equal(await page.locator(".file").getByLabel("Your comment on notes:4").inputValue(), "About line 2");
assert.equal(await page.locator(".loose textarea").inputValue(), "About line 3");
await picture("review-moved");

await stopServer();
await press("Reject");
await sees("The server did not answer.");
await isTold("This page is not up to date");
const link = await serve(host);
await page.reload();
await sees("2 line comments");
await press("Reject");
await isTold("Rejected, with comments on 2 lines.");
const { comment } = (await reaches(id, "failed")).steps.at(-1).output;
assert.equal(comment, "A long thought\n\nnotes:3\n> three\nAbout line 3\n\nnotes:4\n> two\nAbout line 2");

// Signing in returns to the link, with a token in a browser without scripts, and with the printed link.
const guest = await stranger({ javaScriptEnabled: false });
await guest.goto(`/runs/${id}`);
await guest.getByLabel("Token").fill(rondo("token", "create", "--user", "ada").token);
await press("Sign in", guest);
await press("Resume", guest);
await sees("Resumed.", guest);

await page.locator(".who summary").click();
await press("Sign out");
await sees("Sign in to Rondo");
await inspect("sign-in");
await page.goto(review);
await page.goto(link);
assert.equal(page.url(), review);
await sees("Keep it?");
await finish();
