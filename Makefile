# `make check` runs the main job, and `make test` the tests. Each does all of its set-up.

PYTHON ?= python3
BIN = .venv/bin
CORES = $(shell nproc)
ENGINE_C = $(wildcard impl/src/*/*.c impl/sim/*.c impl/server/*.c impl/tests/*.c impl/fuzz/*.c conformance/probe/*.c conformance/bench/*.c)
PRELOAD_C = $(wildcard conformance/recorder/*.c conformance/agent/*.c conformance/limiter/*.c conformance/tracer/*.c conformance/tests/*/*.c)
HEADERS = $(wildcard impl/*/*.h impl/src/*/*.h conformance/*/*.h)
TIDY = xargs -P $(CORES) -I{} $(BIN)/clang-tidy --quiet --extra-arg=-fno-caret-diagnostics {}

.PHONY: check test test-engine lint deep generate system-packages clean

check: .venv/installed
	$(BIN)/walproof all

# Some tests mostly wait for a server, so there is one more of them at a time than there are cores.
# They start walproof hundreds of times, so its bytecode is written even where Python is told not to.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q conformance/walproof
	$(MAKE) --no-print-directory -s -j $(CORES) lint test-engine
	$(BIN)/walproof check
	$(BIN)/walproof conform
	$(BIN)/pytest -n $$(($(CORES) + 1)) --dist worksteal -m 'not deep'

test-engine: .venv/installed-dev
	$(MAKE) -C impl test fuzz

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo clang-format
	@$(BIN)/clang-format --dry-run --Werror $(ENGINE_C) $(PRELOAD_C) $(HEADERS)
	@echo clang-tidy
	@printf '%s\n' $(ENGINE_C) | $(TIDY) -- -std=c11 -Iimpl/include -Iimpl/src -Iimpl/sim
	@printf '%s\n' $(PRELOAD_C) | $(TIDY)

deep: .venv/installed-dev
	$(BIN)/walproof check --tier deep
	$(BIN)/walproof conform --mutants
	$(BIN)/pytest -m deep
	WALPROOF_DEEP=1 $(BIN)/pytest conformance/tests/test_manual.py conformance/tests/test_pg_command.py
	$(MAKE) -j $(CORES) -C impl fuzz FUZZ_OPTIONS=-max_total_time=600

generate: .venv/installed
	$(BIN)/python -m walproof.generate

system-packages:
	@PYTHON='$(PYTHON)' CC='$(CC)' sh .ci/system-packages

.venv/installed: pyproject.toml | system-packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/server-headers: | .venv/installed
	sh .ci/server-headers $@

.venv/releases: | .venv/installed
	sh .ci/debian-releases $@

.venv/installed-dev: .venv/installed | .venv/server-headers .venv/releases
	@PYTHON='$(PYTHON)' CC='$(CC)' sh .ci/system-packages dev
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

clean:
	$(RM) -r .venv impl/build walproof-out
