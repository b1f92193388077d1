// Makes the calls in its argument against `rondo mcp`, and prints the tools and the results as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";

const calls: [string, Record<string, unknown>][] = JSON.parse(process.argv[2]);
const client = new Client({ name: "rondo-tests", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command: "rondo", args: ["mcp"], env: process.env as Record<string, string> }));

const { tools } = await client.listTools();
const results: unknown[] = [];
for (const [name, input] of calls) {
  const result = CallToolResultSchema.parse(await client.callTool({ name, arguments: input }));
  const text = result.content.map((part) => (part.type === "text" ? part.text : part.type)).join("\n");
  results.push(result.isError ? { refused: text } : JSON.parse(text));
}
await client.close();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), results }));
