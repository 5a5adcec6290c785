"""`trace check` in a process of its own, so that its peak memory is its own too."""

import re
import resource
import sys
import time
from pathlib import Path

import msgspec

from walproof.errors import NoVerdict
from walproof.results import Result
from walproof.tools import children
from walproof.traces import job


class Weighed(msgspec.Struct, frozen=True):
    result: Result
    seconds: float
    python_kb: int
    java_kb: int


def run(trace: Path) -> Weighed:
    with children.spawn([sys.executable, "-m", __name__, trace]) as child:
        said = child.communicate()[0]
        if child.returncode:
            raise NoVerdict(f"the check of {trace.name} failed:\n{said[-500:]}")
    return msgspec.json.decode(said.splitlines()[-1], type=Weighed)


def _weigh(trace: Path) -> Weighed:
    began = time.monotonic()
    [result] = job.check([trace])
    seconds = time.monotonic() - began
    # getrusage would count the memory of the process that started this one.
    [own] = re.findall(r"VmHWM:\s*([0-9]+)", Path("/proc/self/status").read_text())
    java = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return Weighed(result, seconds, int(own), java)


if __name__ == "__main__":
    print(msgspec.json.encode(_weigh(Path(sys.argv[1]))).decode())
