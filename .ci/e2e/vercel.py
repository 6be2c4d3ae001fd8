"""Has the Vercel AI SDK finish a tool loop. AI_SDK_DIR is the folder that npm installed it in."""

import json
import os
import shutil
import subprocess
import unittest
from collections.abc import Iterable
from pathlib import Path

from support import MODEL, PATIENCE_SECONDS, Json, Upstream, answer, gateway


def script(request: Json) -> Iterable[bytes]:
    if request["messages"][-1]["role"] == "tool":
        return answer("openai", "Take a coat.")
    return answer("openai", "Checking.", reasoning="Ask the tool.", calls=[("weather", {"city": "Oslo"})])


class Vercel(unittest.TestCase):
    def test_the_second_step_refers_to_the_first(self) -> None:
        # Node finds packages from where a module lies.
        program = shutil.copy(Path(__file__).parent / "clients/vercel.mjs", os.environ["AI_SDK_DIR"])
        with Upstream(script) as upstream, gateway(upstream.url()) as running:
            printed = subprocess.check_output(["node", program, f"{running.url}/v1", MODEL], timeout=PATIENCE_SECONDS)
        ways = [json.loads(line) for line in printed.splitlines()]
        self.assertEqual([(way["text"], way["references"] > 0) for way in ways], [("Take a coat.", True)] * 2)
        self.assertEqual(len(upstream.requests), 4)
        for request in upstream.requests[1::2]:
            _, said, result = request["messages"]
            self.assertEqual((said["content"], said["reasoning_content"]), ("Checking.", "Ask the tool."))
            self.assertEqual((result["tool_call_id"], result["content"]), (said["tool_calls"][0]["id"], "Oslo: sleet"))


if __name__ == "__main__":
    unittest.main()
