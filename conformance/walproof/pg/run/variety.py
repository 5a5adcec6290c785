"""Settings that choose other code but promise the same. Further seeds each draw a few."""

from collections.abc import Mapping, Sequence
from random import Random

_SHARE_VARIED = 0.25

# Those of one entry go together. A build gets the ones that it knows.
_ALTERNATIVES: Sequence[Sequence[Mapping[str, str]]] = (
    [{"wal_compression": method} for method in ("pglz", "lz4", "zstd")],
    [{"wal_sync_method": method} for method in ("fsync", "open_datasync")],
    [{"wal_init_zero": "off"}, {"wal_recycle": "off"}],
    [{"wal_log_hints": "on"}],
    [{"wal_buffers": "32kB"}],
    [{"wal_skip_threshold": size} for size in ("0", "1GB")],
    [{"wal_writer_delay": "5ms", "wal_writer_flush_after": size} for size in ("0", "1MB")],
    [{"commit_delay": "100", "commit_siblings": "0"}],
    [{"bgwriter_delay": "10ms", "bgwriter_lru_multiplier": "10"}],
    [{"backend_flush_after": "8kB", "checkpoint_flush_after": "0"}],
    [
        {"recovery_prefetch": "off"},
        {"maintenance_io_concurrency": "1"},
        {"maintenance_io_concurrency": "200", "wal_decode_buffer_size": "64kB"},
    ],
    [{"recovery_min_apply_delay": "3ms"}],
    [{"io_method": "sync"}, {"io_combine_limit": "8kB"}],
    [{"file_extend_method": "write_zeros"}],
    [{"max_files_per_process": "64"}],
    [{"maintenance_work_mem": "1MB", "work_mem": "64kB"}],
    [{"min_parallel_index_scan_size": "0", "min_parallel_table_scan_size": "0"}],
    [
        {"vacuum_freeze_min_age": "0", "vacuum_multixact_freeze_min_age": "0"},
        {"vacuum_freeze_min_age": "5", "vacuum_freeze_table_age": "0"},
    ],
    [{"default_toast_compression": "lz4"}],
)


def drawn(random: Random, known: Mapping[str, Sequence[str] | None]) -> dict[str, str]:
    """`known` has the build's settings, each with its values if it is an enum."""
    chosen = [random.choice(each) for each in _ALTERNATIVES if random.random() < _SHARE_VARIED]
    return {
        name: value
        for settings in chosen
        for name, value in settings.items()
        if name in known and value in (known[name] or [value])
    }
