"""The main job, the demo and the dashboard of an installed binary, which $TOOLGATE names."""

import json
import re
import subprocess
import unittest
from urllib.parse import urljoin

from support import Upstream, answer, binary, fetch, gateway, written_call


class Installed(unittest.TestCase):
    def test_a_call_that_is_written_as_text_500_times_arrives_once(self) -> None:
        runaway = written_call("Bash", {"command": "ls"}) * 500
        tools = [{"name": "Bash", "input_schema": {"type": "object"}}]
        turn = {"model": "any", "max_tokens": 99, "tools": tools, "messages": [{"role": "user", "content": "List."}]}
        with Upstream(lambda _: answer("openai", runaway)) as upstream, gateway(upstream.url()) as running:
            blocks = json.loads(fetch(f"{running.url}/v1/messages", turn)[1])["content"]
        self.assertEqual([block["input"] for block in blocks if block["type"] == "tool_use"], [{"command": "ls"}])

    def test_the_demo_delivers_calls(self) -> None:
        shown = subprocess.run([binary(), "demo"], env={}, check=True, capture_output=True, text=True).stdout
        self.assertIn('| call Bash {"command":"git push"}', shown)

    def test_the_dashboard_has_every_file_that_its_page_names(self) -> None:
        with Upstream(lambda _: answer("openai")) as upstream, gateway(upstream.url()) as running:
            links = re.findall(r'(?:src|href)="([^"#]+)"', fetch(running.url)[1].decode())
            self.assertTrue(links)
            for link in links:
                self.assertEqual(fetch(urljoin(running.url, link))[0], 200, link)


if __name__ == "__main__":
    unittest.main()
