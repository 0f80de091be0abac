"""Benchmarks. docs/performance.md says how to run them, and has the current figures."""
