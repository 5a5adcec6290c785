"""The keys of a manifest that stand for a TLC config, and the config that they give."""

import re
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

Identifier = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_]+\Z")]
# `Module!Name` is the operator as that module sees it.
Operator = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z0-9_]+!)?[A-Za-z0-9_]+\Z")]
# TLC's configs have no negative numbers, and no escapes in strings.
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Text = Annotated[str, msgspec.Meta(pattern=r"^[ !#-\[\]-~]*\Z")]
Value = bool | _Number | _Text | tuple[bool | _Number | _Text, ...]

_SECTIONS = {
    "specification": "SPECIFICATION",
    "init": "INIT",
    "next": "NEXT",
    "view": "VIEW",
    "constraints": "CONSTRAINTS",
    "action_constraints": "ACTION_CONSTRAINTS",
    "invariants": "INVARIANTS",
    "properties": "PROPERTIES",
}
_KEYWORD = re.compile(
    "SPECIFICATION|INIT|NEXT|VIEW|SYMMETRY|CHECK_DEADLOCK|PROPERTY|PROPERTIES"
    "|(CONSTANT|INVARIANT|(ACTION_)?CONSTRAINT)S?"
)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A key that is None is inherited."""

    specification: Identifier | None = None
    init: Identifier | None = None
    next: Identifier | None = None
    view: Identifier | None = None
    constants: dict[Identifier, Value] = {}
    overrides: dict[Operator, Identifier] = {}
    # The inherited constants and overrides to leave out.
    without: tuple[Operator, ...] = ()
    constraints: tuple[Identifier, ...] | None = None
    action_constraints: tuple[Identifier, ...] | None = None
    invariants: tuple[Identifier, ...] | None = None
    properties: tuple[Identifier, ...] | None = None
    check_deadlock: bool | None = None


def given(settings: Settings) -> dict[str, Any]:
    """The keys that it does not leave to be inherited."""
    blank = msgspec.structs.asdict(Settings())
    return {key: getattr(settings, key) for key in blank if getattr(settings, key) != blank[key]}


def inherit(base: Settings, own: Settings) -> Settings:
    """Raises ValueError if `own` contradicts itself or leaves out what is not there."""
    if absent := [name for name in own.without if name not in base.constants | base.overrides]:
        raise ValueError(f"`without` has {absent[0]}, which it does not inherit")
    if twice := own.constants.keys() & own.overrides.keys():
        raise ValueError(f"{min(twice)} is among both its constants and its overrides")
    if own.specification and (own.init or own.next):
        raise ValueError("give `specification`, or `init` and `next`, but not both")
    if keyword := next(filter(_KEYWORD.fullmatch, _names(own)), None):
        raise ValueError(f"{keyword} is a keyword of TLC's configs, and cannot be a name")
    keys = given(base)
    if own.specification:
        keys |= {"init": None, "next": None}
    elif own.init or own.next:
        keys["specification"] = None
    keys |= given(own) | {"without": ()}
    for table, other in (("constants", own.overrides), ("overrides", own.constants)):
        merged = getattr(base, table) | getattr(own, table)
        dropped = {*own.without, *other} - getattr(own, table).keys()
        keys[table] = {name: value for name, value in merged.items() if name not in dropped}
    return Settings(**keys)


def _names(settings: Settings) -> Iterator[str]:
    yield from (*settings.constants, *settings.overrides, *settings.overrides.values())
    for names in (getattr(settings, key) or () for key in _SECTIONS):
        yield from [names] if isinstance(names, str) else names


def checking_only(settings: Settings, name: str) -> Settings:
    temporal = name in (settings.properties or ())
    invariants, properties = ((), (name,)) if temporal else ((name,), ())
    return msgspec.structs.replace(settings, invariants=invariants, properties=properties)


def text(settings: Settings) -> str:
    lines = []
    for key, word in _SECTIONS.items():
        if names := getattr(settings, key):
            line = f"{word} {names if isinstance(names, str) else ' '.join(names)}"
            lines += textwrap.wrap(line, 100, subsequent_indent="    ", break_long_words=False)
    if settings.constants or settings.overrides:
        lines.append("CONSTANTS")
    lines += [f"    {name} = {in_tla(value)}" for name, value in settings.constants.items()]
    for operator, by in settings.overrides.items():
        module, _, name = operator.rpartition("!")
        lines.append(f"    {name} <- {f'[{module}] ' if module else ''}{by}")
    if settings.check_deadlock is False:
        lines.append("CHECK_DEADLOCK FALSE")
    return "".join(f"{line}\n" for line in lines)


def in_tla(value: Value) -> str:
    if isinstance(value, tuple):
        return f"{{{', '.join(map(in_tla, value))}}}"
    return f'"{value}"' if isinstance(value, str) else str(value).upper()
