// A small project with a bug, and the versions of its mending that scripted agents write.

import { beside, commit, crew, workflow, write } from "./workspace.mjs";

const lock = (version: string) =>
  JSON.stringify(
    {
      name: "shop",
      version,
      packages: Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`node_modules/part-${n}`, { version }])),
    },
    null,
    2,
  ) + "\n";

const pager = (body: string) => `import { DEFAULT_PAGE_SIZE } from "./config.mjs";

/** The orders on one page, and how many pages there are. */
export function paginate(orders, page = 1, size = DEFAULT_PAGE_SIZE) {
${body}
}

export function pageLink(page) {
  return \`/orders?page=\${page}\`;
}
`;

const tests = (more: string) => `import assert from "node:assert/strict";
import test from "node:test";
import { paginate } from "../src/pager.mjs";

const orders = Array.from({ length: 45 }, (_, id) => ({ id }));

test("a full page has as many orders as its size", () => {
  assert.equal(paginate(orders, 1, 20).items.length, 20);
});
${more}`;

const routes = (call: string) => `import { paginate } from "../pager.mjs";

export function listOrders(request, store) {
  const orders = store.ordersOf(request.customer);
  return ${call};
}
`;

const LAST_PAGE = `
test("the last page holds what is left", () => {
  const { items, pages } = paginate(orders, 3, 20);
  assert.deepEqual([items.length, pages], [5, 3]);
});
`;

const BASE = {
  "src/config.mjs": "export const DEFAULT_PAGE_SIZE = 20;\n",
  "src/pager.mjs": pager(`  const pages = Math.floor(orders.length / size);
  const start = page * size;
  return { items: orders.slice(start, start + size), pages };`),
  "src/routes/orders.mjs": routes("paginate(orders, request.query.page)"),
  "src/legacy/paging.mjs": "// Nothing uses this any more.\nexport const PER_PAGE = 25;\n",
  "test/pager.test.mjs": tests(""),
  "package-lock.json": lock("1.4.0"),
};

const FIRST = {
  "src/pager.mjs": pager(`  const pages = Math.ceil(orders.length / size);
  const start = (page - 1) * size;
  return { items: orders.slice(start, start + size), pages };`),
  "src/routes/orders.mjs": routes("paginate(orders, Number(request.query.page ?? 1))"),
  "test/pager.test.mjs": tests(LAST_PAGE),
};

const VERSIONS: Record<string, Record<string, string>> = {
  wrong: { "src/pager.mjs": BASE["src/pager.mjs"].replace("floor", "round"), "test/pager.test.mjs": tests(LAST_PAGE) },
  first: FIRST,
  second: {
    ...FIRST,
    "src/pager.mjs": pager(`  const pages = Math.max(1, Math.ceil(orders.length / size));
  const current = Math.min(Math.max(page, 1), pages);
  const start = (current - 1) * size;
  return { items: orders.slice(start, start + size), page: current, pages };`),
    "test/pager.test.mjs": tests(`${LAST_PAGE}
test("a customer with no orders has one empty page", () => {
  assert.deepEqual(paginate([], 4), { items: [], page: 1, pages: 1 });
});
`),
  },
  bulk: {
    "package-lock.json": lock("1.4.1"),
    "test/fixtures/orders.csv": Array.from(
      { length: 450 },
      (_, id) => `${id},customer-${id % 7},${(id * 13) % 97}.50\n`,
    ).join(""),
  },
};

export const PROMPT = "The last page of a customer's orders is missing. Mend the pager.";

/** A shell command that writes a version into the working folder. */
export const writes = (version: string) => `cp -R ${beside(version)}/. .`;

/** A shell command that answers with `result`. */
export function answers(name: string, result: object, cost: number): string {
  write(beside(`${name}.json`), JSON.stringify(result));
  return `reply "$(cat ${beside(`${name}.json`)})" ${cost}`;
}

export function setUpShop(check = "node --test test/"): void {
  for (const [path, text] of Object.entries(BASE)) write(path, text);
  for (const [version, files] of Object.entries(VERSIONS)) {
    for (const [path, text] of Object.entries(files)) write(beside(`${version}/${path}`), text);
  }
  workflow(`check = ${JSON.stringify(check)}`);
  const findings = [
    {
      file: "src/routes/orders.mjs",
      line: 5,
      severity: "minor",
      note: "`?page=abc` gives NaN, which the pager does not expect.",
    },
  ];
  crew(
    "critic",
    answers(
      "verdict",
      { approved: true, summary: "The arithmetic is right, and the new tests fail without it.", findings },
      0.08,
    ),
  );
  commit();
}
