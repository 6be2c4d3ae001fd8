"""A page of another origin runs a tool loop through the gateway, on each runtime that is built."""

import unittest
from collections.abc import Iterator
from pathlib import Path

from browser import ADMIN_KEY, CLIENT_KEY, ENV, Chromium
from support import Json, Upstream, answer, binary, gateway, written_call

# Streams each turn, and goes on by the response's id until the model makes no call.
TOOL_LOOP = """
const [url, key, done] = arguments;
const headers = {"authorization": `Bearer ${key}`, "content-type": "application/json", "x-sdk-version": "1"};
const tools = [{type: "function", name: "weather", parameters: {properties: {city: {type: "string"}}}}];
const seen = {calls: [], runs: []};
async function loop() {
  let input = "How is it in Lima?", previous_response_id = null;
  for (;;) {
    const body = JSON.stringify({model: "big", stream: true, tools, input, previous_response_id});
    const reply = await fetch(`${url}/v1/responses`, {method: "POST", headers, body});
    if (!reply.ok) return {status: reply.status, code: (await reply.json()).error.code};
    seen.runs.push(reply.headers.get("x-toolgate-run"));
    const {id, output} = JSON.parse((await reply.text()).split("data: ").pop()).response;
    const calls = output.filter(item => item.type == "function_call");
    if (!calls.length) {
      const deleted = await fetch(`${url}/v1/responses/${id}`, {method: "DELETE", headers});
      return {...seen, answer: output[0].content[0].text, deleted: (await deleted.json()).deleted};
    }
    seen.calls.push(...calls.map(call => [call.name, JSON.parse(call.arguments)]));
    input = calls.map(({call_id}) => ({type: "function_call_output", call_id, output: "Sunny."}));
    previous_response_id = id;
  }
}
loop().then(done, error => done({blocked: error.name}));
"""
READ_SETTINGS = """
const [url, key, done] = arguments;
fetch(`${url}/api/settings`, {headers: {"x-api-key": key}}).then(it => done(it.status), error => done(error.name));
"""


def faulty_model(request: Json) -> Iterator[bytes]:
    """It calls a tool that does not exist, and when told so writes the right call as text."""
    messages = request["messages"]
    if messages[-1]["content"] == "Sunny.":
        return answer("openai", "It is sunny.")
    if len(messages) == 1:
        return answer("openai", calls=[("forecast", {"place": "Lima"})])
    return answer("openai", written_call("weather", {"city": "Lima"}))


class OtherOrigin(unittest.TestCase):
    def test_only_an_allowed_page_runs_a_tool_loop_and_none_reads_the_settings(self) -> None:
        browser = Chromium()
        self.addCleanup(browser.quit)
        upstream = self.enterContext(Upstream(faulty_model, ["big"]))
        # Any page will do, and this server answers every GET. It has two origins.
        allowed, foreign = (f"http://{host}:{upstream.server_port}" for host in ("localhost", "127.0.0.1"))
        flags = ["--allow-origin", allowed, "--allow-origin", "https://app.test"]
        programs = [binary(), *filter(lambda it: Path(it).exists(), [f"{binary()}-async-std"])]
        for program, env in [(program, env) for program in programs for env in (ENV, {})]:
            with (
                self.subTest(program=program, has_keys=bool(env)),
                gateway(upstream.url(), *flags, env=env, program=program) as running,
            ):
                upstream.requests.clear()
                browser.get(allowed)
                seen = browser.execute_async_script(TOOL_LOOP, running.url, CLIENT_KEY)
                first, second = seen.pop("runs")
                calls = [["weather", {"city": "Lima"}]]
                self.assertEqual(seen, {"calls": calls, "answer": "It is sunny.", "deleted": True})
                self.assertEqual((first[:4], first), ("run_", second))
                self.assertEqual(browser.execute_async_script(READ_SETTINGS, running.url, ADMIN_KEY), "TypeError")
                if env:
                    refused = browser.execute_async_script(TOOL_LOOP, running.url, "wrong")
                    self.assertEqual(refused, {"status": 401, "code": "invalid_api_key"})

                browser.get(foreign)
                blocked = browser.execute_async_script(TOOL_LOOP, running.url, CLIENT_KEY)
                self.assertEqual((blocked, len(upstream.requests)), ({"blocked": "TypeError"}, 3))


if __name__ == "__main__":
    unittest.main()
