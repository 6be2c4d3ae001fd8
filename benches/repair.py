#!/usr/bin/env python3
"""Compares JSON repairers on text whose quotes were left unescaped. Needs `pip install json-repair`."""

import json
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import json_repair

ROOT = Path(__file__).resolve().parent.parent
HUNG = "hung"
Repairer = Callable[[str], str]
# What the model wrote, and what it meant. Nothing is right for a cut-off text.
Case = tuple[str, dict[str, str] | None]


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


def verdict(repaired: str, meant: dict[str, str] | None) -> str:
    """A result that no client would run counts as a refusal."""
    try:
        arguments = json.loads(repaired)
    except ValueError:
        return HUNG if repaired == HUNG else "refused"
    if not isinstance(arguments, dict) or "command" not in arguments:
        return "refused"
    return "intact" if arguments == meant else "altered"


def suites() -> dict[str, list[Case]]:
    lines = (ROOT / "fixtures/quotes.jsonl").read_text(encoding="utf-8").splitlines()
    texts: list[str] = [json.loads(line) for line in lines]
    written = {text: '"'.join(json.dumps(part, ensure_ascii=False)[1:-1] for part in text.split('"')) for text in texts}
    return {
        "the only value": [(f'{{"command": "{inside}"}}', {"command": text}) for text, inside in written.items()],
        "before another key": [
            (f'{{"command": "{inside}", "description": "Run it"}}', {"command": text, "description": "Run it"})
            for text, inside in written.items()
        ],
        "cut off halfway": [(f'{{"command": "{inside[: len(inside) // 2]}', None) for inside in written.values()],
    }


def main() -> None:
    program = build_example()
    repairers = {
        "toolgate": in_rust(program, "toolgate"),
        "json-repair": in_python,
        "jsonrepair": in_rust(program, "jsonrepair"),
    }
    columns = ["intact", "refused", "altered", HUNG]
    print(f"| input | repairer | {' | '.join(columns)} |\n| --- | --- |{' ---: |' * len(columns)}")
    for suite, cases in suites().items():
        for name, repair in repairers.items():
            counts = Counter(verdict(repair(text), meant) for text, meant in cases)
            print(f"| {suite} | {name} | {' | '.join(str(counts[column]) for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
