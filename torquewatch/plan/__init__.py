"""From a snapshot to decisions, with no I/O."""
