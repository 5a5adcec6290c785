"""Tells a behaviour in PostgreSQL's words. Narrators describe steps; they judge nothing."""
