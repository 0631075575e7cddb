"""Records with a good checksum that must not be served."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_digest

from milterd.core.evidence import Evidence
from milterd.core.models import METHODS, method_named
from milterd.core.models.types import Lesson
from milterd.core.settings import Settings
from milterd.hub.inspection import flaw_in
from milterd.learning.examples import examples_of
from milterd.store.records import is_outdated, pack_model
from tests.sites import messages


def fitted(name):
    """A site model and, if the method has them, a personal one."""
    lessons = [
        Lesson(examples_of([raw], Settings(method=name))[0].terms, evidence)
        for topic, evidence in (("work", Evidence.TAUGHT_HAM), ("pills", Evidence.TAUGHT_SPAM))
        for raw in messages(topic, 50)
    ]
    site = method_named(name).fit_site(lessons, None)
    personal = method_named(name).fit_personal(site, lessons, 30_000)
    return [(site, True), *([(personal, False)] if personal else [])]


def flaw(model, is_site):
    record = pack_model(model)
    return flaw_in(record, is_site, xxh3_64_digest(record))


def spoiled_arrays(array):
    if len(array) > 1:
        yield array[:-1]
        if array.dtype.kind == "f":
            yield np.append(array[:-1], np.array(np.nan, array.dtype))


@pytest.mark.parametrize("name", METHODS)
def test_real_models_pass_and_spoiled_ones_do_not(name):
    for model, is_site in fitted(name):
        assert flaw(model, is_site) is None
        assert "checksum" in flaw_in(pack_model(model), is_site, bytes(8))
        assert flaw(model._replace(values={}), is_site)
        assert flaw(model._replace(method="later"), is_site)
        for key, array in model.arrays.items():
            if key.startswith("wanted"):  # examples of mail, of which there may be any number
                continue
            unsorted = [array[::-1]] if key.endswith(("terms", "words", "pairs")) and len(array) > 1 else []
            for spoiled in (*spoiled_arrays(array), *unsorted):
                assert flaw(model._replace(arrays={**model.arrays, key: spoiled}), is_site), key


def test_the_default_methods_own_rules():
    (site, _), (personal, _) = fitted("default")
    unended = {**personal.arrays, **{key: personal.arrays[key][:-1] for key in ("terms", "weights")}}
    assert "last term" in flaw(personal._replace(arrays=unended), False)
    assert "negative" in flaw(site._replace(arrays={**site.arrays, "rows": -site.arrays["rows"]}), True)
    assert "not finite" in flaw(site._replace(values={**site.values, "line": (1.0, np.inf, 1.0, 1.0)}), True)
    assert "index" in flaw(site._replace(arrays={**site.arrays, "slots": site.arrays["slots"][::-1]}), True)
    wide = personal.arrays["weights"].astype(np.uint16) + 256
    assert flaw(personal._replace(arrays={**personal.arrays, "weights": wide}), False)
    assert flaw(site, False)
    assert flaw(personal, True)


@given(st.binary(max_size=200).filter(lambda record: not is_outdated(record)), st.booleans())
def test_any_bytes_are_refused_without_an_exception(record, is_site):
    assert flaw_in(record, is_site, xxh3_64_digest(record))
