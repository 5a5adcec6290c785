"""`--tap`: runs one of PostgreSQL's Perl tests, and crash-tests each server that it starts."""
