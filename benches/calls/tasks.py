"""Tasks that take several steps with real tools in a temporary folder. Each is judged by the files that it leaves."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cases import Ask, Case, FormFailure, Outcome, Verdict, missing_call, valid_call
from folder import TOOLS, Folder

from support import Json

GROUP = "tasks"
MAX_TURNS = 5


@dataclass(frozen=True)
class Task:
    name: str
    request: str
    files: Mapping[str, str]
    # The files that differ at the end, with None for one that is gone. Space around a file's text does not count.
    changes: Mapping[str, str | None]


TASKS = [
    Task(
        "copy_text", "Read a.txt, then write the same text to b.txt.", {"a.txt": "blue heron"}, {"b.txt": "blue heron"}
    ),
    Task(
        "port",
        "Read server.ini, then write only its port number to port.txt.",
        {"server.ini": "host = alpha\nport = 7412\n"},
        {"port.txt": "7412"},
    ),
    Task(
        "find_token",
        "Search the files for TOKEN, then write only its value to token.txt.",
        {"a.env": "MODE=fast\n", "b.env": "TOKEN=k93x\n", "c.env": "LEVEL=2\n"},
        {"token.txt": "k93x"},
    ),
    Task(
        "delete_marked",
        "Search for the word obsolete, then delete the file that has it.",
        {"one.txt": "current", "two.txt": "obsolete", "three.txt": "current"},
        {"two.txt": None},
    ),
    Task(
        "two_files",
        "Write yes to left.txt and no to right.txt.",
        {},
        {"left.txt": "yes", "right.txt": "no"},
    ),
    Task(
        "rename_then_write",
        "Rename draft.md to final.md, then write done to status.txt.",
        {"draft.md": "# Plan"},
        {"draft.md": None, "final.md": "# Plan", "status.txt": "done"},
    ),
    Task(
        "delete_log",
        "List the files, then delete the one whose name ends in .log.",
        {"notes.txt": "keep", "build-77.log": "noise"},
        {"build-77.log": None},
    ),
    Task(
        "follow_pointer",
        "next.txt holds the name of a file. Read next.txt, then delete the file that it names.",
        {"next.txt": "old-42.dat", "old-42.dat": "x", "new-43.dat": "y"},
        {"old-42.dat": None},
    ),
    Task(
        "version",
        "Read package.json, then write only its version to VERSION.",
        {"package.json": '{"name": "kite", "version": "3.8.1"}'},
        {"VERSION": "3.8.1"},
    ),
    Task(
        "sum",
        "Read x.txt and y.txt, then write the sum of their numbers to sum.txt.",
        {"x.txt": "12", "y.txt": "30"},
        {"sum.txt": "42"},
    ),
    Task(
        "upper_case",
        "Read word.txt, then write that word in capital letters to loud.txt.",
        {"word.txt": "lantern"},
        {"loud.txt": "LANTERN"},
    ),
    Task(
        "which_file",
        "Search for the word walrus, then write only the name of the file that has it to found.txt.",
        {"north.txt": "a walrus", "south.txt": "a penguin"},
        {"found.txt": "north.txt"},
    ),
    Task(
        "flip_flag",
        "Read app.conf, then write it back with debug set to true.",
        {"app.conf": "debug=false"},
        {"app.conf": "debug=true"},
    ),
    Task(
        "quoted_text",
        "Read motto.txt, then write exactly the same text to copy.txt.",
        {"motto.txt": 'say "when"'},
        {"copy.txt": 'say "when"'},
    ),
    Task(
        "count_files",
        "List the files, then write only how many there are, as a digit, to count.txt.",
        {"a.txt": "1", "b.txt": "2", "c.txt": "3"},
        {"count.txt": "3"},
    ),
    Task(
        "rename_unknown",
        "There is one file here. List the files, then rename it to report.csv.",
        {"export-0913.csv": "a,b"},
        {"export-0913.csv": None, "report.csv": "a,b"},
    ),
    Task(
        "last_line",
        "Read queue.txt, then write only its last line to last.txt.",
        {"queue.txt": "maple\nbirch\ncedar\n"},
        {"last.txt": "cedar"},
    ),
    Task(
        "two_deletions",
        "Delete a.tmp and b.tmp, then write clean to state.txt.",
        {"a.tmp": "1", "b.tmp": "2", "c.txt": "3"},
        {"a.tmp": None, "b.tmp": None, "state.txt": "clean"},
    ),
    Task(
        "price",
        "Read prices.csv, then write only the price of pears to answer.txt.",
        {"prices.csv": "item,price\napples,14\npears,27\n"},
        {"answer.txt": "27"},
    ),
    Task(
        "two_hops",
        "index.txt names another file. Read both, then write the text of the second to out.txt.",
        {"index.txt": "vault.txt", "vault.txt": "amber"},
        {"out.txt": "amber"},
    ),
]


def load(count: int) -> list[Case]:
    return [Case(task.name, GROUP, partial(play, task)) for task in TASKS[:count]]


def play(task: Task, ask: Ask) -> Verdict:
    """It ends as soon as the files are right, since what the model says then is not judged."""
    wanted = {name: text.strip() for name, text in {**task.files, **task.changes}.items() if text is not None}
    messages: list[Json] = [{"role": "user", "content": task.request}]
    verdict = Verdict(Outcome.MEANING, "the files are wrong")
    with tempfile.TemporaryDirectory() as path:
        folder = Folder(Path(path))
        for name, text in task.files.items():
            folder.write_file(name, text)
        for turn in range(MAX_TURNS):
            message = ask(messages, TOOLS)
            calls = message.get("tool_calls") or []
            if not calls:
                missing = missing_call(message, TOOLS)
                # An answer in words after some work is the model's claim to have finished.
                return verdict if turn > 0 and missing.cause == "the reply is prose" else missing
            messages.append({"role": "assistant", "content": message.get("content") or "", "tool_calls": calls})
            for call in calls:
                try:
                    result = folder.run(*valid_call(call, TOOLS))
                except FormFailure as failure:
                    # As an agent would, the loop tells the model and goes on.
                    verdict, result = failure.verdict, f"Error: {failure}"
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            if {name: text.strip() for name, text in folder.texts().items()} == wanted:
                return Verdict(Outcome.RIGHT)
    return verdict
