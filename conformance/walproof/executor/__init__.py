"""Spreads a job's tasks over threads, local processes or the workers of a Dask cluster.

spread → child (a process that runs a session) → dask (such processes on other machines)
"""
