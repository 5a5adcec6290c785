"""Holds a server's processes in mid-operation, while something else races with them."""
