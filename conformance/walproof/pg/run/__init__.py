"""Runs a scenario on real servers, and records it."""
