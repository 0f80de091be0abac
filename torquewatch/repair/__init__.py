"""Carrying decisions out: the last look and the proof, then write, run and verify."""
