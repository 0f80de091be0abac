"""Putting a Snapshot together, from a live cluster or from saved output."""
