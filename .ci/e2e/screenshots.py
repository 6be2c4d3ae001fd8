"""Takes the dashboard's pictures for docs/, from a real gateway and a scripted model server. Not run in CI."""

import argparse
import itertools
import json
import random
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from browser import Browser, Chromium
from selenium.webdriver.support.select import Select
from support import Json, Upstream, answer, fetch, gateway

MODELS = ["qwen3-coder-30b", "qwen3-8b", "gpt-oss-20b"]
MODEL_MAP = "claude-opus-5=qwen3-coder-30b,claude-haiku-5=qwen3-8b,*=gpt-oss-20b"
TOOLS = [
    {"name": name, "input_schema": {"type": "object", "required": [key]}}
    for name, key in [("Bash", "command"), ("Read", "file_path"), ("Edit", "file_path")]
]

Round = Iterable[bytes]


def native(narration: str, name: str, **arguments: str) -> Round:
    return list(answer("openai", narration, calls=[(name, arguments)]))


def written(narration: str, name: str, arguments: str, times: int = 1) -> Round:
    block = f'<tool_call>{{"name": "{name}", "arguments": {arguments}}}</tool_call>\n'
    return list(answer("openai", f"{narration}\n{block * times}"))


# Each step is a turn's rounds and the tool's result.
STORY: list[tuple[list[Round], str]] = [
    ([native("I'll run the tests to see what fails.", "Bash", command="cargo test")], "1 failed: parses_empty_header"),
    (
        [written("", "Grep", '{"pattern": "TODO"}'), written("", "Bash", '{"command": "grep -rn "fn parse" src"}')],
        "src/header.rs:41:pub fn parse(bytes: &[u8])",
    ),
    ([written("The length check is in header.rs.", "Read", '{"file_path": "src/header.rs"}', times=9)], ""),
]
OTHERS = [
    ("gpt-5.5", native("Checking which migrations are pending.", "Bash", command="make migrations")),
    ("claude-haiku-5", list(answer("openai", "The README now covers the new flag."))),
    ("claude-sonnet-5", written("Reading the failing workflow.", "Read", '{"file_path": "ci.yml"}')),
    ("qwen3-8b", written("", "Deploy", "{}")),
]


class Agent:
    def __init__(self, url: str, upstream: Upstream, run: str, model: str) -> None:
        self.url, self.upstream, self.run, self.model = url, upstream, run, model
        self.messages: list[Json] = [{"role": "user", "content": "Fix the failing test."}]

    def turn(self, rounds: list[Round], result: str = "ok") -> None:
        script: Iterator[Round] = itertools.chain(rounds, itertools.repeat(rounds[-1]))

        def after_a_thought(_: Json) -> Round:
            time.sleep(0.2 + len(self.messages) / 50)
            return next(script)

        self.upstream.script = after_a_thought
        body = {"model": self.model, "max_tokens": 999, "tools": TOOLS, "messages": self.messages}
        content = json.loads(fetch(f"{self.url}/v1/messages", body, {"x-session-id": self.run})[1]).get("content", [])
        results = [
            {"type": "tool_result", "tool_use_id": use["id"], "content": result} for use in content if "id" in use
        ]
        self.messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def play(url: str, upstream: Upstream, minutes: int) -> None:
    dice = random.Random(1)
    names = (f"{dice.getrandbits(64):016x}" for _ in itertools.count())
    for _ in range(minutes):
        agent = Agent(url, upstream, next(names), "claude-opus-5")
        for rounds, result in dice.choices([*STORY, ([OTHERS[2][1]], "ok")], [14, 2, 1, 5], k=dice.randrange(2, 20)):
            agent.turn(rounds, result)
        time.sleep(60)
    for model, only_round in reversed(OTHERS):
        Agent(url, upstream, next(names), model).turn([only_round])
    agent = Agent(url, upstream, next(names), "claude-opus-5")
    for rounds, result in STORY:
        agent.turn(rounds, result)


def photograph(browser: Browser, url: str, token: str, folder: Path) -> None:
    def save(name: str, height: int) -> None:
        browser.resize(1200, height, scale=2)
        browser.save_screenshot(str(folder / f"{name}.png"))

    browser.resize(1200, 900)
    browser.get(f"{url}/#token={token}")
    browser.shown("#chart i")
    save("overview", 1400)
    browser.get(f"{url}/#/runs")
    browser.shown("#timeline [data-kind=cut]")
    browser.resize(1200, 1000)
    browser.evaluate("document.querySelector('#timeline [data-kind=error]').scrollIntoView({container: 'nearest'})")
    save("runs", 1000)
    browser.get(f"{url}/#/map")
    browser.shown(".chip", "claude-sonnet-5").click()
    Select(browser.every("#rows select")[-1]).select_by_value(MODELS[0])
    browser.shown("#save").click()
    browser.shown("#map-status", "Saved")
    browser.shown("#add-row").click()
    browser.press("gpt-4o")
    browser.shown("#save").click()
    save("map", 830)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=int, default=0, help="how long to send traffic first, to fill the chart")
    options = parser.parse_args()
    with Upstream(lambda _: [], MODELS) as upstream, gateway(upstream.url(), "--model-map", MODEL_MAP) as running:
        play(running.url, upstream, options.minutes)
        token = running.log().partition("#token=")[2].split()[0]
        with Chromium() as browser:
            photograph(browser, running.url, token, options.folder)


if __name__ == "__main__":
    main()
