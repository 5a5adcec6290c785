"""The user's --verify scripts. An error is a violation of RecoveredIsPrefix."""

import re
from collections.abc import Callable, Sequence

from walproof.cluster.node import Node
from walproof.cluster.sandbox import Sandbox
from walproof.pg.finding import INVALID_PAGE, Finding, Probe
from walproof.pg.workloads import clients

# Of a table, column, function, object, schema or database that does not exist.
_UNDEFINED = re.compile(
    r"ERROR:  (42P01|42703|42883|42704|3F000): |FATAL:  database .* does not exist"
)


def check(
    box: Sandbox, node: Node, reference: Callable[[], Node] | None, scripts: Sequence[str]
) -> list[Finding]:
    found = []
    for script in scripts:
        if not (error := _error(box, node, script)):
            continue
        # Power may have failed before the workload had made what the script reads.
        if reference and _UNDEFINED.search(error) and error == _error(box, reference(), script):
            continue
        torn = INVALID_PAGE.search(error)
        property = "NoTornPageServed" if torn else "RecoveredIsPrefix"
        found.append(Finding(property, f"--verify: {error}", probe=Probe(sql=script)))
    return found


def _error(box: Sandbox, node: Node, script: str) -> str | None:
    with box.folder(fast=True) as folder:
        file = folder / "verify.sql"
        file.write_text(script, "utf-8")
        failure = clients.run(box, node, [*clients.psql(node, file), "--set=VERBOSITY=verbose"])
    if not failure:
        return None
    said = re.sub(r"psql:.*?verify\.sql:", "line ", failure)
    said = re.sub(r"connection to server on socket .*? failed: ", "", said)
    return next((line for line in said.splitlines() if re.search("ERROR:|FATAL:", line)), said)
