#!/usr/bin/env python3
"""Compares JSON repairers on real files, written into a call with models' slips. Needs `pip install json-repair`."""

import argparse
import json
import random
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import json_repair

ROOT = Path(__file__).resolve().parent.parent
HUNG = "hung"
Repairer = Callable[[str], str]
SUFFIXES = {".c", ".css", ".h", ".html", ".js", ".json", ".md", ".pl", ".pm", ".py", ".rs", ".sh", ".toml", ".ts"}
MAX_FILE_BYTES = 8 << 10
ESCAPE = re.compile(r"\\.")


def build_example() -> str:
    command = ["cargo", "build", "--package", "toolgate-benches", "--example", "repair", "--message-format", "json"]
    messages = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout.splitlines()
    return next(str(path) for message in messages if (path := json.loads(message).get("executable")))


def in_rust(program: str, name: str) -> Repairer:
    def repair(text: str) -> str:
        # One process for each text, since jsonrepair never returns from some.
        try:
            return subprocess.run([program, name], input=text.encode(), capture_output=True, timeout=1).stdout.decode()
        except subprocess.TimeoutExpired:
            return HUNG

    return repair


def in_python(text: str) -> str:
    return str(json_repair.repair_json(text))


def verdict(repaired: str, text: str) -> str:
    """A result that no client would run counts as a refusal."""
    try:
        arguments = json.loads(repaired)
    except ValueError:
        return HUNG if repaired == HUNG else "refused"
    if not isinstance(arguments, dict) or "content" not in arguments:
        return "refused"
    return "intact" if arguments == {"file_path": "a", "content": text} else "altered"


def slips(text: str, dice: random.Random) -> Iterator[tuple[str, str]]:
    """Each slip's name, and the arguments as a model with that slip writes them."""
    start, escaped = '{"file_path": "a", "content": "', json.dumps(text, ensure_ascii=False)[1:-1]

    def without(escape: str, raw: str, only_at: int | None = None) -> str:
        inside = ESCAPE.sub(lambda it: raw if it[0] == escape and only_at in (None, it.start()) else it[0], escaped)
        return start + inside + '"}'

    quotes = [it.start() for it in ESCAPE.finditer(escaped) if it[0] == '\\"']
    yield "Raw newlines", without("\\n", "\n")
    yield "One bare quote", without('\\"', '"', dice.choice(quotes))
    yield "All quotes bare", without('\\"', '"')
    yield "Nothing escaped", start + text + '"}'
    yield "Truncated halfway", start + escaped[: len(escaped) // 2]


def texts(folder: Path, count: int, dice: random.Random) -> list[str]:
    """Files to which every slip applies."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in SUFFIXES and path.is_file())
    small = (path.read_bytes().decode(errors="replace") for path in paths if path.stat().st_size <= MAX_FILE_BYTES)
    fitting = [text for text in small if "\n" in text and re.search(r'(?<!\\)"', text)]
    return dice.sample(fitting, min(count, len(fitting)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--files", type=int, default=100, help="how many to draw from each folder")
    options, dice, program = parser.parse_args(), random.Random(1), build_example()
    suites: dict[str, list[tuple[str, str]]] = {}
    for text in (text for folder in options.folders for text in texts(folder, options.files, dice)):
        for slip, written in slips(text, dice):
            suites.setdefault(slip, []).append((written, text))
    repairers = {
        "toolgate": in_rust(program, "toolgate"),
        "json-repair": in_python,
        "jsonrepair": in_rust(program, "jsonrepair"),
    }
    columns = ["intact", "refused", "altered", HUNG]
    print(f"| input | repairer | {' | '.join(columns)} |\n| --- | --- |{' ---: |' * len(columns)}")
    for suite, cases in suites.items():
        for name, repair in repairers.items():
            counts = Counter(verdict(repair(written), text) for written, text in cases)
            print(f"| {suite} | {name} | {' | '.join(str(counts[column]) for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
