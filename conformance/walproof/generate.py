"""`python -m walproof.generate` renews the PlusCal translations and the trace schemas."""

from pathlib import Path

from walproof import paths
from walproof.tools import tlc
from walproof.traces import file, kinds


def generated() -> dict[Path, str]:
    """Each file with a generated part, and what it should hold."""
    modules = [spec for spec in paths.SPECS.glob("*.tla") if "--algorithm" in spec.read_text()]
    translations = {module: tlc.translate(module) for module in modules}
    schemas = {paths.TRACES / f"{k.name}.schema.json": file.schema(k) for k in kinds.KINDS.values()}
    return translations | schemas


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
