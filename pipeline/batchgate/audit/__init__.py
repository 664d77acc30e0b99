"""The audit trail: check a workspace against its ledger, and carry the proof elsewhere."""
