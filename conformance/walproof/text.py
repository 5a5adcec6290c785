"""Text for output. A file's name may hold bytes that are not UTF-8, which output cannot."""

import re
from typing import Any

import msgspec


def encodable(text: str) -> str:
    """With each such byte written as `\\xe9`."""
    return re.sub(r"[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", text)


def json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(_cleaned(msgspec.to_builtins(value))).decode())


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(each) for each in value]
    return encodable(value) if isinstance(value, str) else value
