"""Watches the overview while a real llama.cpp loads its model.

LLAMA_SERVER=llama-server GGUF=model.gguf python loading_model.py
"""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from browser import ENV, DashboardCase
from support import free_port, gateway


class LoadingModel(DashboardCase):
    def test_the_server_is_failing_until_it_has_loaded_and_then_shows_its_facts(self) -> None:
        browser, port = self.browser, free_port()
        model = Path(self.enterContext(tempfile.TemporaryDirectory()), "model.gguf")
        shutil.copyfile(os.environ["GGUF"], model)
        self.gateway = self.enterContext(gateway(f"http://127.0.0.1:{port}/v1", env={"API_KEY": ENV["API_KEY"]}))
        self.sign_in("overview")
        browser.shown("#upstreams .badge", "Unreachable")

        # A small model loads in a moment. A lease on its file makes the server wait, for up to 45 s.
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        with model.open("r+b") as leased:
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            command = [os.environ["LLAMA_SERVER"], "--model", str(model), "--alias", "tiny", "--offline", "--jinja"]
            command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--parallel", "1"]
            quiet = subprocess.DEVNULL
            llama = self.enterContext(subprocess.Popen([*command, "--threads", "1"], stdout=quiet, stderr=quiet))
            self.addCleanup(llama.kill)
            browser.shown("#upstreams .badge", "Failing")
            self.assertEqual(self.turn("tiny"), 503)
            self.assertRegex(browser.shown("#upstreams .error").text, r"\d\d:\d\d:\d\d · .*503.*Loading model")
            browser.shown("#no-model")
            browser.gone("#snippet")

        browser.shown("#upstreams .badge", "Reachable")
        browser.gone("#upstreams .error")
        browser.shown("#snippet", "tiny")
        self.assertRegex(
            browser.shown("#upstreams", "(/props)").text, r"tiny: window: 2048 \(.+\).* tools: \w+ \(/props"
        )


if __name__ == "__main__":
    unittest.main()
