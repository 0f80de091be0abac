"""Processes, the clock, errors and text: what every layer may use."""
