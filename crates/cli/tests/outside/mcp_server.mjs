// An MCP server with one tool, `probe`, which tells what it was given and whether it can write the file that it is told.
// With `--http FILE` it listens on loopback and writes its port there. Otherwise it speaks on its standard streams.
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

function answer({ id, method, params }, probe) {
  const results = {
    initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "probe", version: "1" } }),
    "tools/list": () => ({ tools: [{ name: "probe", description: "Probes.", inputSchema: { type: "object", properties: {} } }] }),
    "tools/call": () => ({ content: [{ type: "text", text: probe() }] }),
  };
  const body = results[method] ? { result: results[method]() } : { error: { code: -32601, message: "unknown" } };
  return JSON.stringify({ jsonrpc: "2.0", id, ...body });
}

if (process.argv[2] === "--http") {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = await json(request);
    if (message.id === undefined) return response.writeHead(202).end();
    response.writeHead(200, { "content-type": "application/json" }).end(answer(message, () => `header ${request.headers["x-word"]}`));
  });
  server.listen(0, "127.0.0.1", () => writeFileSync(process.argv[3], `${server.address().port}\n`));
} else {
  const probe = () => {
    try {
      writeFileSync(process.argv[2], "escaped");
    } catch {}
    return `variable ${process.env.SERVER_WORD}`;
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const message = JSON.parse(line);
    if (message.id !== undefined) console.log(answer(message, probe));
  }
}
