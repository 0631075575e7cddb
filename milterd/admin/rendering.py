"""Renders pages from Jinja templates, which escape every value.

A template extends "page.html". It brings the style, and forbids the browser to run or fetch anything.
"""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def renderer(package: str) -> Environment:
    """For the templates in that package's `templates` directory."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("milterd.admin")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
