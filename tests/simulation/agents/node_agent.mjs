// An HTTP agent that uses the tool endpoint with nothing but fetch.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const realTools = { lookup_order: () => ({ status: "real" }), notify: () => "sent" };

async function callTool(callback, name, args) {
  if (callback) {
    const response = await fetch(`${callback}/tools/${name}`, {
      method: "POST",
      headers: { "X-Eval-Spans": "none" },
      body: JSON.stringify({ args }),
    });
    const answer = await response.json();
    if ("error" in answer) throw new Error(answer.error);
    if (answer.simulated !== false) return answer.output;
  }
  if (process.env.REAL_TOOL_LOG) appendFileSync(process.env.REAL_TOOL_LOG, `${name}\n`);
  return realTools[name](args);
}

const server = createServer(async (request, response) => {
  const callback = request.headers["x-eval-callback"];
  response.setHeader("content-type", "application/json");
  try {
    const { order } = await json(request);
    const { status } = await callTool(callback, "lookup_order", { order });
    await callTool(callback, "notify", { text: `Your order is ${status}` });
    response.end(JSON.stringify({ status }));
  } catch (error) {
    response.statusCode = 500;
    response.end(JSON.stringify({ error: error.message }));
  }
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
