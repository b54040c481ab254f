"""Equating, short forms and adaptive tests."""
