"""What is generated is current, and the parts of the project stay in their places."""

import ast
import re

from walproof import generate, paths
from walproof.conform import mutants
from walproof.models import manifest
from walproof.traces.storage import STORAGE

COMMAND_LINE = {"cli", "describe"}
JOBS = {"models", "proofs", "conform", "pg", "bench"}
# Any job may read the manifests.
SHARED = ("walproof.models.manifest", "walproof.models.config")


def test_translations_schemas_and_tables_are_up_to_date():
    generated = generate.generated()
    assert paths.SPECS / "Storage.tla" in generated
    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert not stale, "run `make generate`"


def test_imports_run_one_way():
    package = paths.CONFORMANCE / "walproof"
    for file in package.rglob("*.py"):
        part = file.relative_to(package).parts[0]
        imported = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("walproof"):
                names = {f"{node.module}.{name.name}" for name in node.names}
                imported |= {name.split(".")[1] for name in names if not name.startswith(SHARED)}
        above = {"cli.py": set(), "describe.py": {"cli"}, "report": COMMAND_LINE}
        above["bench"] = {"cli", "report"} | JOBS - {"pg"}
        forbidden = above.get(part, COMMAND_LINE | {"report"} | JOBS)
        assert not imported & forbidden - {part}, file


def test_no_model_has_a_config_file_and_those_that_hold_count_their_states():
    models = manifest.load(paths.MODELS)
    assert list(paths.MODELS.rglob("*.cfg")) == []
    holding = [model.entry for model in models if model.entry.expected == "holds"]
    assert [entry.name for entry in holding if not entry.distinct_states] == []


def test_only_the_patchs_own_faults_are_idle_in_every_model_that_holds():
    models = manifest.load(paths.MODELS)
    idle = set()
    # Each spec has a narrator of its own, and may have models in several folders.
    for narrator in {model.narrator for model in models}:
        holding = [m for m in models if m.narrator == narrator and m.entry.expected == "holds"]
        used = {action for model in holding for action in model.entry.uses}
        idle |= {action for model in holding for action in model.optional_actions} - used
    unlocked_or_unpinned_copy = {
        "UpdateDuringCopy",
        "StallAfterMemcpy",
        "ResumeCopy",
        "RetagDuringCopy",
    }
    repair_not_persisted = {"DropCleanBuffer"}
    of_later_version = {"LogImage", "PublishGeneration"}
    assert idle == unlocked_or_unpinned_copy | repair_not_persisted | of_later_version


def test_each_storage_action_is_traced_and_has_its_engine_function():
    algorithm = (paths.SPECS / "Storage.tla").read_text().partition("BEGIN TRANSLATION")[0]
    labels = set(re.findall(r"^  (\w+):", algorithm, re.M))
    faults = (paths.SPECS / "StorageFaults.tla").read_text()
    assert labels | set(re.findall(r'Strikes\("(\w+)"\)', faults)) == STORAGE.actions.keys()
    steps = re.findall(r"wp_step_(\w+)\(", (paths.IMPL / "src/store/store.h").read_text())
    assert labels <= {step.title().replace("_", "") for step in steps}


def test_every_mutant_fits_the_engine():
    for mutant in mutants.load():
        assert (paths.IMPL / mutant.file).read_text().count(mutant.old) == 1, mutant.name
