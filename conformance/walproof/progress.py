"""Progress goes to standard error, so that standard output holds only results."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from typing import TextIO


def say(message: str) -> None:
    _write(sys.stderr, message)


def show(results: str) -> None:
    _write(sys.stdout, results)


def show_lines(lines: Iterator[str]) -> None:
    while some := list(islice(lines, 1000)):
        show("\n".join(some))


def _write(stream: TextIO, text: str) -> None:
    # Text from a log or a trace must not steer the terminal. This escape is valid in JSON too.
    printable = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: f"\\u{ord(c[0]):04x}", text)
    try:
        stream.write(printable + "\n")
        stream.flush()
    except BrokenPipeError:
        # A reader that has gone, as `head` does, must not change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
