"""Runners for the outside tools: Java, TLC and the C compiler."""
