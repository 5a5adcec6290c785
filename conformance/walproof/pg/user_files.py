"""The user's own scripts, scenarios and decoders."""

import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from walproof.errors import BadInput


def must_exist(file: Path, flag: str) -> Path:
    try:
        file.open("rb").close()
    except OSError as error:
        raise BadInput(f"{flag} {file}: {error.strerror}") from error
    return file.absolute()


def text(file: Path, flag: str) -> str:
    try:
        return must_exist(file, flag).read_text("utf-8-sig")
    except UnicodeError as error:
        raise BadInput(f"{flag} {file}: it is not UTF-8: {error}") from error


def load(file: Path, flag: str, *needed: str) -> ModuleType:
    """Runs a Python file, which must define those names."""
    path = must_exist(file, flag)
    loader = SourceFileLoader(f"walproof_user_file_{len(sys.modules)}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        # The loader's own way would leave a __pycache__ beside the file.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise BadInput(f"{flag} {file}: {fault_in(path, error)}") from error
    if missing := [name for name in needed if not hasattr(module, name)]:
        raise BadInput(f"{flag} {file}: it does not define {missing[0]}")
    return module


def fault_in(file: Path, error: BaseException) -> str:
    lines = [
        at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(file)
    ]
    return f"{f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}: {error}"
