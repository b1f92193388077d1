// The workspace that mod.rs has made: its files, its definitions, and `rondo` in it.

import { spawnSync } from "node:child_process";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

export const setting: { chromium: string; rondo: string; env: Record<string, string> } = JSON.parse(
  process.argv[2] ?? "",
);

/** A path beside the workspace. */
export const beside = (name: string) => resolve("..", name);

export function write(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
}

function run(program: string, args: string[], codes: number[]): string {
  const ran = spawnSync(program, args, { env: setting.env, encoding: "utf8", maxBuffer: 1 << 26 });
  if (!codes.includes(ran.status ?? -1))
    throw new Error(`${args.join(" ")} exited with ${ran.status}: ${ran.stderr}${ran.stdout}`);
  return ran.stdout;
}

/** What a command prints under `--json`. Its run may fail or wait. */
export const rondo = (...args: string[]) => JSON.parse(run(setting.rondo, [...args, "--json"], [0, 1, 3]));
export const git = (...args: string[]) => run("git", args, [0]);

export function commit(): void {
  git("add", "--all");
  git("commit", "--quiet", "--message", "Set up");
}

export const job = (name: string, yaml: string) => write(`.orbit/resources/jobs/${name}.yaml`, yaml);

/** Adds to the workspace's `[workflow]`. */
export function workflow(lines: string): void {
  write(".orbit/config.toml", `[workflow]\n${lines}\n`);
}

/** A crew whose shell script has its request in `$ENVELOPE`, and ends with `reply RESULT [COST]`. */
export function crew(name: string, script: string): void {
  const usage = `\\"usage\\":{\\"input_tokens\\":18400,\\"output_tokens\\":1250,\\"cost_usd\\":\${2:-0.25}}`;
  const reply = `reply() { printf '%s\\n' "{\\"schemaVersion\\":1,\\"status\\":\\"success\\",\\"result\\":$1,${usage}}"; }`;
  write(beside(`crew-${name}`), `#!/bin/sh\nENVELOPE=$(cat)\n${reply}\n${script}\n`);
  appendFileSync(
    `${setting.env.RONDO_HOME}/config.toml`,
    `\n[crews.${name}]\nprovider = "command"\ncommand = ["${beside(`crew-${name}`)}"]\n`,
  );
}

/** Has an agent propose tasks, and gives their ids. */
export function propose(...titles: string[]): string[] {
  const before = rondo("task", "list").length;
  const calls = titles.map(
    (title) => `rondo tool call orbit.task.add '${JSON.stringify({ title, description: "Noticed on the way." })}' >&2`,
  );
  crew(`scout${before}`, `${calls.join("\n")}\nreply 0`);
  job("scout", `steps: [{id: look, spec: {type: agent_loop, instruction: Look., tools: [orbit.task.add]}}]`);
  rondo("run", "scout", "--crew", `scout${before}`);
  return titles.map((_, at) => `TASK-${before + at + 1}`);
}

export async function until(what: string, holds: () => boolean): Promise<void> {
  for (const deadline = Date.now() + 90_000; !holds(); await pause(150)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
  }
}

/** Waits until a run has a status, and gives it. */
export async function reaches(id: string, status: string) {
  await until(`run ${id} is ${status}`, () => rondo("show", id).status === status);
  return rondo("show", id);
}
