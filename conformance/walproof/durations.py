"""A length of time, as the command line gives it."""

import re

from walproof.errors import BadInput

_UNITS = {"s": 1, "m": 60, "h": 3600}


def seconds_of(duration: str, flag: str = "--budget") -> float:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smh])", duration.strip().lower())
    if not found or not float(found[1]):
        raise BadInput(f"{flag} takes a time such as 90s, 30m or 8h, not {duration!r}")
    return float(found[1]) * _UNITS[found[2]]
