"""Traces: their files, and checking them against the specs with TLC."""
