"""The demo and the dashboard of an installed binary, which $TOOLGATE names."""

import re
import subprocess
import unittest
from urllib.parse import urljoin

from support import Upstream, answer, binary, fetch, gateway


class Installed(unittest.TestCase):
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
