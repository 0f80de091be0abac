"""Deciding what to do about a finding, and doing it under the safety contract."""
