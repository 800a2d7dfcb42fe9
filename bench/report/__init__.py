"""Measurements as tables, as the list of goals, and as the performance page."""
