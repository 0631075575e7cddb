"""Refits the models that an earlier release left. store/formats.py has listed them in Table.OUTDATED."""
