"""Fires each policy's schedule, as child processes. All that it must remember is in the ledger."""
