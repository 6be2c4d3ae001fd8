"""A user who has a clean home folder and has set nothing."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import PATIENCE_SECONDS, binary


@unittest.skipUnless(os.environ.get("IN_OWN_NETWORK"), "it uses the usual ports, so run it with .ci/offline")
class Newcomer(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = self.home / ".local/share/toolgate"
        self.env = {"HOME": str(self.home), "PATH": f"{self.home}:{os.environ['PATH']}", "TERM": "xterm"}

    def toolgate(self, *words: str, status: int = 0) -> str:
        """Runs a command with no terminal, and gives all that it printed."""
        done = subprocess.run(
            [binary(), *words],
            cwd=self.home,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout
