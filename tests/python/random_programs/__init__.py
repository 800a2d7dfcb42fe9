"""Seeded random programs, checked against NumPy.

A program is Python text over `xp`, which NumPy and Quorem both run, so a failure prints as a few
lines. For a long run:

    PYTHONPATH=tests/python python -m random_programs --count 50000
"""
