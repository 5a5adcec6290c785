"""Crash-tests a real PostgreSQL build: record a scenario, build crash images, recover each."""
