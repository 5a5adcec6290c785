"""The benchmarks that need a PostgreSQL server."""

from walproof.pg.benchmarks import aimed_crashes, crash_images, modes, recorder

BENCHMARKS = (modes.BENCHMARK, crash_images.BENCHMARK, recorder.BENCHMARK, aimed_crashes.BENCHMARK)
