"""`python -m walproof.generate` renews the PlusCal translations, schemas and count tables."""

from pathlib import Path

from walproof import count_tables, paths
from walproof.models import manifest
from walproof.tools import tlc
from walproof.traces import file, kinds


def generated() -> dict[Path, str]:
    """Each file with a generated part, and what it should hold."""
    modules = [spec for spec in paths.SPECS.glob("*.tla") if "--algorithm" in spec.read_text()]
    translations = {module: tlc.translate(module) for module in modules}
    schemas = {paths.TRACES / f"{k.name}.schema.json": file.schema(k) for k in kinds.KINDS.values()}
    models, pages = manifest.load(paths.MODELS), paths.DOCS.rglob("*.md")
    manual = {page: count_tables.renewed(page.read_text(), models) for page in pages}
    return translations | schemas | manual


if __name__ == "__main__":
    for path, text in generated().items():
        if not path.is_file() or path.read_text() != text:
            path.write_text(text)
