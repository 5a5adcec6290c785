"""`walproof prove`: inductive invariants, checked by Apalache and, more weakly, by TLC."""
