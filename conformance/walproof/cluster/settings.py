"""The user's `-c NAME=VALUE` settings."""

import re
from collections.abc import Mapping, Sequence

from walproof.errors import BadInput

Settings = Mapping[str, str]

_REFUSED = {
    "would let the server use files outside its throw-away folder": (
        "config_file",
        "data_directory",
        "external_pid_file",
        "hba_file",
        "ident_file",
        "log_directory",
        "log_filename",
        "promote_trigger_file",
    ),
    "would move the server off its private socket": (
        "bonjour",
        "listen_addresses",
        "port",
        "primary_conninfo",
        "unix_socket_directories",
    ),
    "would run code that reaches outside the server's throw-away folder": (
        "archive_cleanup_command",
        "archive_command",
        "archive_library",
        "recovery_end_command",
        "restore_command",
        "ssl_passphrase_command",
    ),
}


def parse(arguments: Sequence[str], flag: str = "-c") -> Settings:
    settings: dict[str, str] = {}
    for argument in arguments:
        found = re.fullmatch(r"([A-Za-z_][\w.$-]*)=(.*)", argument, re.ASCII)
        if not found:
            raise BadInput(f"{flag} takes NAME=VALUE, not {argument!r}")
        # The server ignores case, and reads a dash as an underscore.
        name, value = found[1].lower().replace("-", "_"), found[2]
        if reason := _refusal(name, value):
            raise BadInput(f"{flag} {argument} is refused: it {reason}")
        if settings.setdefault(name, value) != value:
            raise BadInput(f"{flag} {argument} would override {flag} {name}={settings[name]}")
    return settings


def _refusal(name: str, value: str) -> str | None:
    if name == "log_destination" and "syslog" in value.lower():
        return "would send the server's log outside its throw-away folder"
    if name.startswith("recovery_target") and (name, value) != (
        "recovery_target_timeline",
        "latest",
    ):
        return "would end recovery early, and so lose commits on purpose"
    return next((reason for reason, names in _REFUSED.items() if name in names), None)


def as_arguments(settings: Settings, flag: str = "-c") -> list[str]:
    return [word for name, value in settings.items() for word in (flag, f"{name}={value}")]


def as_lines(settings: Settings) -> str:
    """For postgresql.conf."""
    escapes = str.maketrans({"\\": "\\\\", "'": "''", "\n": "\\n"})
    return "".join(f"{name} = '{value.translate(escapes)}'\n" for name, value in settings.items())
