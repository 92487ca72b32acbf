"""Fault-injection tests for your own algorithms."""
