"""Measures methods on labelled mail, and reproduces the papers' tables. Touches no store but its own."""
