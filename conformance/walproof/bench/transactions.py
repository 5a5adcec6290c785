"""One run of TPC-B transactions on the engine, and what it cost."""

from walproof.bench import driver
from walproof.bench.driver import Setup
from walproof.measuring import Context, Sample

THROUGHPUT = "transactions/s"
WAL_BYTES = "WAL bytes/txn"
TOTAL_BYTES = "total bytes/txn"
CYCLE = "txn/checkpoint"
P99 = "p99 ms"
RECOVERY = "recovery ms"
FSYNCS = "fsyncs/1000 txn"

_KINDS = {"wal": "WAL", "data": "data", "copies": "buffer", "other": "other"}
_COUNTERS = ("reads", "writes", "write_bytes", "extends", "fsyncs")


def run(
    context: Context, setup: Setup, with_recovery: bool = False, with_replay: bool = False
) -> Sample:
    with driver.stage(context, setup) as stage:
        primary = stage.new_store("primary")
        ran = stage.run("run", primary)
        sample = _costs(ran)
        if with_recovery:
            sample[RECOVERY] = 1e3 * stage.run("recover", primary)["recovery_seconds"]
        if with_replay:
            standby = stage.new_store("standby")
            for segment in primary.glob("wal.*"):
                segment.replace(standby / segment.name)
            seconds = stage.run("replay", standby)["replay_seconds"]
            sample["replayed txn/s"] = ran["all_transactions"] / seconds
    return sample | _counters(ran)


def _costs(ran: Sample) -> dict[str, float]:
    count = ran["transactions"]
    return {
        THROUGHPUT: count / ran["seconds"],
        P99: 1e3 * ran["p99_seconds"],
        WAL_BYTES: ran["logged_bytes"] / count,
        TOTAL_BYTES: sum(ran[f"{kind}_write_bytes"] for kind in _KINDS) / count,
        FSYNCS: 1e3 * sum(ran[f"{kind}_fsyncs"] for kind in _KINDS) / count,
        CYCLE: count / ran["checkpoints"],
    }


def _counters(ran: Sample) -> dict[str, float]:
    """As in pg_stat_io, for each 1,000 transactions. The colon keeps them out of short tables."""
    return {
        f"{shown}: {counter}": 1e3 * ran[f"{kind}_{counter}"] / ran["transactions"]
        for kind, shown in _KINDS.items()
        for counter in _COUNTERS
    }
