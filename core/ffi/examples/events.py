"""Prints the events of a captured stream, read from standard input, through ctypes.

usage: events.py LIBRARY TOOLS.json < STREAM.sse
"""

import ctypes
import sys
from collections.abc import Iterable, Iterator
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import NamedTuple

TEXT, REASONING, CALL, REJECTED, CUT, END, FAILED = range(1, 8)
STRINGS = ("text", "name", "arguments", "reason", "json")


class CString(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


class CEvent(ctypes.Structure):
    _fields_ = (("kind", c_uint32), *((name, CString) for name in STRINGS))


class Event(NamedTuple):
    kind: int
    text: str
    name: str
    arguments: str
    reason: str
    json: str


class Toolgate:
    def __init__(self, path: str) -> None:
        self.c = ctypes.CDLL(path)
        self.c.toolgate_last_error.restype = c_char_p
        self.c.toolgate_parser_new.argtypes = (c_char_p, c_char_p, POINTER(c_void_p))
        self.c.toolgate_parser_feed.argtypes = (c_void_p, c_char_p, c_size_t)
        self.c.toolgate_parser_finish.argtypes = (c_void_p, c_char_p)
        self.c.toolgate_parser_poll.argtypes = (c_void_p, POINTER(POINTER(CEvent)))
        self.c.toolgate_parser_free.argtypes = (c_void_p,)
        self.c.toolgate_parser_free.restype = None

    def events(self, tools: bytes, reads: Iterable[bytes]) -> Iterator[Event]:
        """Parses one round."""
        parser = c_void_p()
        self.check(self.c.toolgate_parser_new(tools, None, byref(parser)))
        try:
            for read in reads:
                self.check(self.c.toolgate_parser_feed(parser, read, len(read)))
                yield from self.drain(parser)
            self.check(self.c.toolgate_parser_finish(parser, None))
            yield from self.drain(parser)
        finally:
            self.c.toolgate_parser_free(parser)

    def drain(self, parser: c_void_p) -> Iterator[Event]:
        event = POINTER(CEvent)()
        while True:
            self.check(self.c.toolgate_parser_poll(parser, byref(event)))
            if not event:
                return
            # The strings last only until the next call on the parser, so they are copied.
            strings = (getattr(event.contents, name) for name in STRINGS)
            yield Event(event.contents.kind, *(ctypes.string_at(s.data, s.length).decode() for s in strings))

    def check(self, status: int) -> None:
        if status != 0:
            raise ValueError(self.c.toolgate_last_error().decode())


def main(library: str, tools: str) -> None:
    for event in Toolgate(library).events(Path(tools).read_bytes(), sys.stdin.buffer):
        if event.kind == TEXT:
            print(event.text, end="")
        elif event.kind == CALL:
            print(f"\ncall {event.name} {event.arguments}")
        elif event.kind == REJECTED:
            print(f"\nrejected {event.reason}")
        elif event.kind == END:
            print(f"\nend {event.reason}")
        elif event.kind == FAILED:
            sys.exit(f"{event.reason}: {event.text}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2])
    except (OSError, ValueError) as error:
        sys.exit(str(error))
