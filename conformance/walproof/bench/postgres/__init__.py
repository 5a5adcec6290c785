"""The benchmarks that need a PostgreSQL server."""

from walproof.bench.postgres import (
    checkpoint,
    crash_images,
    image_scaling,
    modes,
    recorder,
    workers,
)

BENCHMARKS = (
    modes.BENCHMARK,
    checkpoint.BENCHMARK,
    crash_images.BENCHMARK,
    image_scaling.BENCHMARK,
    recorder.BENCHMARK,
    workers.BENCHMARK,
)
