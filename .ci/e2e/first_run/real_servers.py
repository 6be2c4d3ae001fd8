"""Starts pi on real Ollama and real llama.cpp, with nothing but the agent's name.

    LLAMA_SERVER=llama-server OLLAMA=ollama GGUF=model.gguf .ci/offline python real_servers.py

The 135M model was trained for 8,192 tokens, which is too few for pi, so the checks use a copy that claims more.
"""

import json
import mmap
import os
import re
import shlex
import shutil
import struct
import subprocess
import unittest
from pathlib import Path

from newcomer import Newcomer
from support import fetch, server

CLAIMED_WINDOW = 131072
# pi's own prompt and tools would take the model a minute to read.
PI = ["launch", "pi", "--", "--offline", "--no-tools", "--system-prompt", "Be brief.", "-p", "Say hello."]


class RealServers(Newcomer):
    def setUp(self) -> None:
        super().setUp()
        # The model may never stop by itself.
        self.env["MAX_OUTPUT_TOKENS"] = "8"
        self.model = Path(shutil.copy(os.environ["GGUF"], self.home / "long.gguf"))
        key = b"llama.context_length" + struct.pack("<I", 4)
        with self.model.open("r+b") as file, mmap.mmap(file.fileno(), 0) as contents:
            struct.pack_into("<I", contents, contents.find(key) + len(key), CLAIMED_WINDOW)

    def assert_answered(self, said: str) -> None:
        self.assertRegex(said, r"\d+ turns?: .* 0 failed")
        self.assertRegex(said, r"[1-9]\d* tokens in .* [1-9]\d* out")

    def test_ollama_is_asked_for_a_window_that_fits(self) -> None:
        program = os.environ["OLLAMA"]
        with server([program, "serve"], 11434, {"OLLAMA_NO_CLOUD": "1"}, "/") as ollama:
            try:
                self.assertIn("it lists no chat model", self.toolgate(*PI, status=1))
                # Ollama lists the newest first.
                for name, file in (("long", self.model), ("short", Path(os.environ["GGUF"]).resolve())):
                    (self.home / "Modelfile").write_text(f"FROM {file}\nPARAMETER num_thread 1")
                    create = [program, "create", name]
                    subprocess.run(create, cwd=self.home, env=self.env, capture_output=True, check=True)
                # The second time, the model is still loaded, and must not go back to Ollama's default window.
                for _ in range(2):
                    said = self.toolgate(*PI)
                    self.assertRegex(said, r"(?s)found Ollama.*chose long:latest \(135M.*a window of 32,768 tokens")
                    self.assert_answered(said)
                    (loaded,) = json.loads(fetch(f"{ollama.url}/api/ps")[1])["models"]
                    self.assertEqual((loaded["name"], loaded["context_length"]), ("long:latest", 32768))
                refusal = self.toolgate("launch", "pi", "--model", "short", status=1)
                self.assertRegex(refusal, r"(?s)8,192 tokens.*toolgate launch pi --model long:latest")
            finally:
                # Killed, it would leave the model's process behind.
                ollama.process.terminate()
                ollama.process.wait()

    def test_llama_cpp_works_once_it_is_started_as_toolgate_says(self) -> None:
        program = os.environ["LLAMA_SERVER"]
        own_flags = ["--offline", "--threads", "1", "--no-warmup"]
        with server([program, "--model", str(self.model), "--ctx-size", "2048", *own_flags], 8080):
            refusal = self.toolgate(*PI, status=1)
        self.assertRegex(refusal, r"(?s)found llama\.cpp.*2,048 tokens")
        (advice,) = re.findall(r"llama-server (.*)", refusal)
        with server([program, *shlex.split(advice), *own_flags], 8080):
            self.assert_answered(self.toolgate(*PI))


if __name__ == "__main__":
    unittest.main()
