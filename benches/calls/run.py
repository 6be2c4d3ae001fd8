"""Counts a model's right tool calls on BFCL with no gateway, through toolgate and through forge, at temperature 0.

For tasks of several steps, use `toolgate eval`.
A key for the server is read from UPSTREAM_API_KEY, and the gateway's binary from TOOLGATE.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue

sys.path.append(str(Path(__file__).parents[2] / ".ci/e2e"))

import arms
import bfcl
import report
from cases import Case
from relay import Model, send

from support import Json


def arm_name(name: str) -> str:
    if name.partition(":")[0] not in arms.FRONTS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(arms.FRONTS)}")
    return name


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("url", help="an OpenAI-compatible server, such as http://127.0.0.1:11434/v1")
    add("model", help="the model's name there")
    arm_help = f"any of {', '.join(arms.FRONTS)}; ARM:MODEL asks another model; the first is the baseline"
    add("--arms", nargs="+", type=arm_name, default=["server", "toolgate", "forge", "forge-no-retry"], help=arm_help)
    add("--split", choices=bfcl.SPLITS, default="report", help="which half of BFCL")
    add("--cases", type=int, default=40, help="from each of BFCL's four categories")
    add("--max-tokens", type=int, default=384, help="for each reply; a model that reasons needs more")
    add("--jobs", type=int, default=1, help="cases at once")
    add("--cache", type=Path, default=Path("target/calls-cache"), help="empty it when a name gets another model")
    add("--transcript", type=Path, help="a JSON Lines file for every request and reply")
    return parser.parse_args()


def play(cases: list[Case], names: list[str], model: Model, fields: Json, jobs: int) -> Iterator[list[arms.Result]]:
    """A case goes through all arms in a row, while the server has its prompt cached."""
    idle: SimpleQueue[list[arms.Arm]] = SimpleQueue()

    def through_all(case: Case) -> list[arms.Result]:
        own = idle.get()
        try:
            return [arm.run(case) for arm in own]
        finally:
            idle.put(own)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put([stack.enter_context(arms.start(name, model, fields)) for name in names])
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(through_all, cases)


def transcript(result: arms.Result) -> str:
    rounds = [
        {"request": it.request, "reply": it.completion() if it.status == 200 else it.reply} for it in result.rounds
    ]
    entry = {"case": result.case.id, "arm": result.arm, **vars(result.verdict), "replies": result.replies}
    return json.dumps(entry | {"rounds": rounds}) + "\n"


def main() -> None:
    given = options()
    if given.cases < 1 or given.jobs < 1:
        sys.exit("--cases and --jobs must be at least 1")
    model = Model(given.url.rstrip("/"), given.cache)
    try:
        send(f"{model.url}/models", None, model.key)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot reach {model.url}: {error}")
    given.cache.mkdir(parents=True, exist_ok=True)
    groups = [bfcl.load(category, given.split, given.cases) for category in (*bfcl.CALLING, bfcl.NO_TOOL_FITS)]
    cases = [case for group in groups for case in group]
    fields = {"model": given.model, "temperature": 0, "max_tokens": given.max_tokens}
    rows = []
    for row in play(cases, given.arms, model, fields, given.jobs):
        rows.append(row)
        outcomes = ", ".join(result.verdict.outcome for result in row)
        print(f"{len(rows)}/{len(cases)} {row[0].case.id}: {outcomes}", file=sys.stderr)
    if given.transcript:
        given.transcript.write_text("".join(transcript(result) for row in rows for result in row))
    print(report.write(rows))


if __name__ == "__main__":
    main()
