"""Runs the blocking example through a tool loop, a failure in mid-run and a good next run, on each dialect."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from support import MODEL, Json, Refusal, Upstream, answer

SECRET = "the kettle is on"


def check(example: Path, dialect: str) -> None:
    rounds: list[Iterable[bytes] | Refusal] = [
        answer(dialect, "Looking.", calls=[("list", {"path": "."}), ("read", {"path": ".."})]),
        answer(dialect, calls=[("read", {"path": "note.txt"})]),
        Refusal(500, {"error": {"message": "out of memory"}}),
        answer(dialect, "All done."),
    ]

    def script(_: Json) -> Iterable[bytes] | Refusal:
        return rounds.pop(0)

    with Upstream(script) as upstream, tempfile.TemporaryDirectory() as folder:
        Path(folder, "note.txt").write_text(SECRET)
        env = {"UPSTREAM_URL": upstream.url(dialect), "UPSTREAM_DIALECT": dialect}
        failed, answered = (
            subprocess.run(
                [example, MODEL, question, "history.json"],
                cwd=folder,
                env=env,
                capture_output=True,
                text=True,
                timeout=60,
                check=False,
            )
            for question in ["What does the note say?", "Try again."]
        )
        assert failed.returncode == 1 and "out of memory" in failed.stderr, failed.stderr
        assert answered.stdout == "All done.\n", answered.stderr
        last_prompt = json.dumps(upstream.requests[-1])
        assert last_prompt.count(SECRET) == 1 and "outside the current folder" in last_prompt
        roles = [message["role"] for message in json.loads(Path(folder, "history.json").read_text())["messages"]]
        assert roles == ["user", "assistant", "user", "assistant", "user", "user", "assistant"], roles
    print(f"ok: the blocking example on {dialect}")


if __name__ == "__main__":
    for name in ["openai", "qwen", "anthropic"]:
        check(Path(sys.argv[1]).resolve(), name)
