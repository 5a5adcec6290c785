"""Holds a recording to specs/StorageIo.tla, and aims crashes at the rules that it breaks.

history → events (with wal, layout and formats) → breaches (TLC) → aim → review
"""
