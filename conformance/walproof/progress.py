"""Progress goes to standard error, so that standard output holds only results."""

import sys


def say(message: str) -> None:
    sys.stderr.write(message + "\n")
    sys.stderr.flush()
