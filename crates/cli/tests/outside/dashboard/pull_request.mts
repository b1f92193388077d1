// A pull request's state, what Ship says of one, and sending its task back.

import { finish, follow, inspect, isTold, page, picture, press, sees } from "./browser.mjs";
import { rondo } from "./workspace.mjs";

const { id } = rondo("task", "add", "--title", "Translate the refund policy");
await page.goto(`/tasks/${id}`);
for (const words of ["pushes a branch to the remote", "acme/widgets", "Ship and push"]) await sees(words);
await follow("Until it is merged");
await sees("Once it is green and has the approvals");
await inspect("task");

await follow("Landing");
await sees("open, 1 check passed, 1 running");
await follow("Describe the refund policy");
await sees("running", page.locator(".badges span", { hasText: "preview" }));
await sees("No run waits for its checks");
await press("Comment on line 1");
await page.keyboard.type("Say more.");
await picture("task-pull-request");
await press("Send back");
await isTold("Ship it, and its agent gets your comments.");
await sees("An agent first answers the comments");
await press("Ship and push");
await isTold("Shipping TASK-1.");
await sees("Pull request #1");
await picture("run-pull-request");
await finish();
