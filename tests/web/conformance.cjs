// Runs the official suite's scenarios for what the server declares: the lifecycle, the transport and tools.
// The other tool scenarios call sample tools that only a reference server has.
// The suite cannot send a token, so a relay adds one and changes nothing else.
const { execFile } = require("node:child_process");
const http = require("node:http");
const { promisify } = require("node:util");

const SCENARIOS = ["server-initialize", "ping", "tools-list", "tools-call-error", "server-sse-multiple-streams", "dns-rebinding-protection"];

const relay = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${process.env.HCX_TOKEN}` };
  const onward = http.request(process.env.HCX_URL + request.url, { method: request.method, headers }, (answer) =>
    answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
  );
  request.pipe(onward);
});

relay.listen(0, "127.0.0.1", async () => {
  const url = `http://127.0.0.1:${relay.address().port}/mcp`;
  for (const scenario of SCENARIOS) {
    const { stdout } = await promisify(execFile)(process.execPath, [process.argv[2], "server", "--url", url, "--scenario", scenario]);
    console.log(stdout);
  }
  process.exit(0);
});
