"""Measurements as tables and as the performance page."""
