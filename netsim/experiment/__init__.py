"""Scenarios, and how they are checked, run, swept and stored."""
