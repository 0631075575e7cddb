"""The model that ships in the package. bench/build_starter.py makes it."""

import os
from functools import cache

from milterd.core.models.types import Model
from milterd.store.records import unpack_model

STARTER_PATH = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "starter.model")


@cache
def starter_model() -> Model:
    with open(STARTER_PATH, "rb") as file:
        return unpack_model(file.read())
