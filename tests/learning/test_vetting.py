"""A method that goes wrong never replaces a working model."""

import numpy as np
import pytest

from milterd.core.evidence import Evidence
from milterd.core.models import default
from tests.sites import ANN, messages

FIT = default.fit_personal


def not_finite(site, lessons, max_bytes):
    model = FIT(site, lessons, max_bytes // 2)
    return model._replace(arrays={**model.arrays, "extra": np.array([np.nan])})


def too_large(site, lessons, max_bytes):
    model = FIT(site, lessons, max_bytes)
    return model._replace(arrays={**model.arrays, "extra": np.zeros(max_bytes)})


def upside_down(site, lessons, max_bytes):
    labels = [Evidence.TAUGHT_HAM if x.evidence.is_spam else Evidence.TAUGHT_SPAM for x in lessons]
    return FIT(site, [x._replace(evidence=e) for x, e in zip(lessons, labels, strict=True)], max_bytes)


@pytest.mark.parametrize(
    ("fit", "reason"), [(not_finite, "not finite"), (too_large, "overlay_bytes"), (upside_down, "misjudges")]
)
def test_a_bad_model_is_held_back_with_the_reason(site, monkeypatch, fit, reason):
    box = site.maildir(ANN)
    box.fill(messages("work", 30, 100), flags="RS")
    box.fill(messages("pills", 30, 100), ".Junk")
    site.night()
    before = site.models()
    box.fill(messages("work", 30, 200))
    with monkeypatch.context() as patch:
        patch.setattr(default, "fit_personal", fit)
        assert "held_back=1" in site.night()
    assert site.models() == before
    assert reason in site.status(ANN)["held_back"]
    site.train(spam=messages("loans", 1), user=ANN)
    assert site.status(ANN)["held_back"] is None
    assert site.status(ANN)["messages"]["none"] == 30
