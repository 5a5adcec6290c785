"""The two ways in which a command ends without results."""


class BadInput(Exception):
    """Bad usage or input. The message names the file, line and cause. Exit 2."""


class NoVerdict(Exception):
    """A tool is missing, crashed, or ran out of time or memory. Exit 3."""
