"""What a life cycle that broke has left in a server's data directory, for reproduce.sh."""

from collections.abc import Callable
from dataclasses import replace

from walproof.crash import image
from walproof.errors import NoVerdict
from walproof.pg.case import Case
from walproof.pg.finding import Finding
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.lifecycle.server import Server
from walproof.pg.outcome import causes
from walproof.pg.run.recording import PROMOTING
from walproof.pg.search import trial


def explainer(harness: Harness, server: Server, case: Case) -> Callable[[Finding], Finding]:
    """The halted server's files become the finding's image, if they show such harm by themselves.

    Otherwise `replay` would judge them, and call a fault mended that needs several servers.
    """
    left = image.read(server.node.data)
    if not left.files.keys().isdisjoint(PROMOTING):
        left, case = left.with_files(PROMOTING), replace(case, target="own timeline")
    how = f"The saved image is the data directory of {server.name} at that point."

    def explain(finding: Finding) -> Finding:
        # A tool that failed leaves a folder which no server could start on.
        if layout.CONTROL_FILE not in left.files or not server.is_consistent:
            return finding
        try:
            judged = trial.judge(harness, case, left, None).findings
        except NoVerdict:
            return finding
        shown = next((each for each in judged if causes.harm(each) == causes.harm(finding)), None)
        if not shown:
            return finding
        return replace(finding, crash=shown.crash, probe=shown.probe, how=f"{finding.how} {how}")

    return explain
