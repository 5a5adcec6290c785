"""Trace files: a header, an Init step, more steps, and a last line that counts them."""

import codecs
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from walproof.errors import BadInput
from walproof.traces.kinds import KINDS
from walproof.traces.values import Constants, Kind, Step, Trace

FORMAT = "walproof-trace"
VERSION = 1
MAX_LINE_BYTES = 4 << 20

_Constants = TypeVar("_Constants", bound=Constants)


class Header(msgspec.Struct, Generic[_Constants], forbid_unknown_fields=True):
    format: str
    version: int
    spec: str
    constants: _Constants


class End(msgspec.Struct, forbid_unknown_fields=True):
    """The number of steps after Init. Without it, a cut-off trace could pass for a whole one."""

    end: int


def write(path: Path, trace: Trace) -> None:
    write_steps(path, trace.kind, trace.constants, trace.steps)


def write_steps(path: Path, kind: Kind, constants: Constants, steps: Iterable[Step[Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    encode, count = msgspec.json.Encoder().encode, 0
    with path.open("wb") as file:
        file.write(encode(Header(FORMAT, VERSION, kind.name, constants)) + b"\n")
        for step in steps:
            file.write(encode(_with_required_fields(step, kind)) + b"\n")
            count += 1
        file.write(encode(End(count - 1)) + b"\n")


def _with_required_fields(step: Step[Any], kind: Kind) -> Any:
    if not (required := kind.required.get(step.action)):
        return step
    state, line = step.state, msgspec.to_builtins(step)
    every = zip(state.__struct_encode_fields__, msgspec.structs.astuple(state), strict=True)
    line["state"] = {name: v for name, v in every if name in required or name in line["state"]}
    return line


def read(path: Path) -> Trace:
    reader = Reader(path)
    return Trace(reader.kind, reader.constants, list(reader.steps))


class Reader:
    """Holds one line at a time. Only when `steps` has ended is the file known to be whole."""

    def __init__(self, path: Path) -> None:
        self._path, self._number = path, 0
        self._lines = self._read_lines()
        with self._blaming_the_line():
            if (first := next(self._lines, None)) is None:
                raise BadInput(f"{path}:1: the file is empty")
            self.kind, self.constants = _begin(_fields(first))
            _check_keys(first)
        self.steps = self._read_steps()

    def _read_steps(self) -> Iterator[Step[Any]]:
        decode = msgspec.json.Decoder(step_type(self.kind)).decode
        encode = msgspec.json.Encoder().encode
        with self._blaming_the_line():
            for count, line in enumerate(self._lines):
                try:
                    step = decode(line)
                except msgspec.DecodeError:
                    if "end" not in (fields := _fields(line)):
                        raise
                    _check_end(msgspec.convert(fields, End), count - 1)
                    _check_keys(line)
                    if next(self._lines, None):
                        raise ValueError("there is more after the last line") from None
                    return
                _check_step(step, self.kind, is_first=not count)
                # Encoding the step is quicker than decoding the line again.
                if self.kind.required or line.count(b":") != encode(step).count(b":"):
                    _check_keys(line, self.kind.required.get(step.action, ()))
                yield step
            raise ValueError('the trace is cut off: its last line must be {"end": N}')

    def _read_lines(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                if number == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise BadInput(f"{self._path}:1: the file is UTF-16; save it as UTF-8")
                line = raw.removeprefix(codecs.BOM_UTF8) if number == 1 else raw
                if not line or line.isspace():
                    continue
                self._number = number
                if len(raw) > MAX_LINE_BYTES:
                    raise ValueError(f"the line is longer than {MAX_LINE_BYTES} bytes")
                yield line

    @contextlib.contextmanager
    def _blaming_the_line(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(f"{self._path}: {error.strerror}") from error
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"{self._path}:{self._number}: {_in_words(error)}") from error


def _in_words(error: Exception) -> str:
    return re.sub(r"`str` matching regex '.*'", "only letters, digits, `_` or `-`", str(error))


def step_type(kind: Kind) -> Any:
    return Step[kind.state]  # type: ignore[name-defined]


def schema(kind: Kind) -> str:
    """The JSON Schema of one line."""
    lines, definitions = msgspec.json.schema_components([_header_type(kind), step_type(kind), End])
    actions_by_fields = defaultdict(list)
    for action, fields in kind.required.items():
        actions_by_fields[tuple(fields)].append(action)
    for fields, actions in actions_by_fields.items():
        lines[1].setdefault("allOf", []).append(
            {
                "if": {"properties": {"action": {"enum": actions}}},
                "then": {"properties": {"state": {"required": fields}}},
            }
        )
    encoded = msgspec.json.encode({"oneOf": lines, "$defs": definitions})
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def _header_type(kind: Kind) -> Any:
    return Header[kind.constants]  # type: ignore[name-defined]


def _fields(line: bytes) -> dict[str, Any]:
    return msgspec.json.decode(line, type=dict[str, Any])


def _begin(fields: dict[str, Any]) -> tuple[Kind, Constants]:
    if fields.get("format") != FORMAT:
        raise ValueError(f'the first line must be a header with "format": "{FORMAT}"')
    if fields.get("version") != VERSION:
        found = fields.get("version")
        raise ValueError(f"the format version is {found!r}, and this walproof reads {VERSION}")
    kind = KINDS.get(str(fields.get("spec")))
    if kind is None:
        raise ValueError(f"the spec is {fields.get('spec')!r}, not one of {', '.join(KINDS)}")
    return kind, msgspec.convert(fields, _header_type(kind)).constants


def _check_step(step: Step[Any], kind: Kind, is_first: bool) -> None:
    if (step.action == "Init") != is_first:
        raise ValueError("Init must be the first step, and only the first")
    parameters = {} if is_first else kind.actions.get(step.action)
    if parameters is None:
        raise ValueError(f"the {kind.name} spec has no action {step.action!r}")
    if {name: type(value) for name, value in step.args.items()} != parameters:
        wanted = ", ".join(f"{name} ({each.__name__})" for name, each in parameters.items())
        raise ValueError(f"{step.action} takes {wanted or 'no arguments'}")


def _check_keys(line: bytes, required: Sequence[str] = ()) -> None:
    """What decoding into types passes over: a key that comes twice, or a field with a default."""
    fields = msgspec.json.decode(line)
    # No string of a valid line holds a colon.
    if line.count(b":") != msgspec.json.encode(fields).count(b":"):
        raise ValueError("an object has the same key twice")
    for name in required:
        if name not in fields["state"]:
            raise ValueError(f"the state of {fields['action']} is missing the field `{name}`")


def _check_end(end: End, steps: int) -> None:
    if steps < 1:
        raise ValueError("the trace has no steps")
    if end.end != steps:
        raise ValueError(f"the last line counts {end.end} steps, but there are {steps}")
