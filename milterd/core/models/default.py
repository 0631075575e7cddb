"""The default method: relative-risk weights, two opinion pools and a line between them."""

from collections.abc import Sequence

import numpy as np

from milterd.core.text import terms as text
from milterd.core.types import Evidence, Floats, Lesson, Message, Model, Opinion, Reason, Terms

SCHEME = text.SCHEME
terms = text.terms_of


def _look_up(model: Model, message: Terms) -> Floats:
    known = model.arrays["terms"]
    if not len(known):
        return np.zeros(len(message))
    places = known.searchsorted(message).clip(max=len(known) - 1)
    return np.where(known[places] == message, model.arrays["weights"][places] / 16, 0.0)


def _fit(lessons: Sequence[Lesson], spam: Floats, size: int) -> dict[str, Terms]:
    known, ids = np.unique(np.concatenate([lesson.terms for lesson in lessons]), return_inverse=True)
    sizes, weight = [len(lesson.terms) for lesson in lessons], np.array([x.weight for x in lessons])
    rates = [np.bincount(ids, np.repeat(y * weight, sizes)) / (y @ weight + 1) for y in (spam, 1 - spam)]
    floor = 2 / (weight.sum() + 2)
    weights = (16 * np.log((rates[0] + floor) / (rates[1] + floor))).clip(-127, 127).astype(np.int8)
    kept = np.sort(np.argsort(-np.abs(rates[0] - rates[1]))[:size])
    return {"terms": known[kept], "weights": weights[kept]}


def fit_site(lessons: Sequence[Lesson], starter: Model | None) -> Model | None:
    if starter or not lessons:
        return starter
    return Model("default", {}, _fit(lessons, np.array([float(x.evidence.is_spam) for x in lessons]), 200_000))


def fit_personal(site: Model, lessons: Sequence[Lesson], max_bytes: int) -> Model | None:
    if not lessons:
        return None
    guesses = [1 / (1 + np.exp(-opinion(site, None, lesson.terms).log_odds)) for lesson in lessons]
    spam = [x.evidence.is_spam if x.evidence > Evidence.FILTERED else g for x, g in zip(lessons, guesses, strict=True)]
    return Model("default", {}, _fit(lessons, np.array(spam, float), (max_bytes - 256) // 5), site.rests_on_starter)


def _weights(site: Model, personal: Model | None, message: Terms) -> tuple[Floats, Floats]:
    shared = _look_up(site, message)
    return shared, 2 * _look_up(personal, message) if personal else 0 * shared


def opinion(site: Model, personal: Model | None, message: Terms) -> Opinion:
    weights = np.add(*_weights(site, personal, message))
    spam, ham = float(np.exp(weights[weights > 0]).sum()), float(np.exp(-weights[weights < 0]).sum())
    return Opinion(3 * float(np.log((spam + 1) / (ham + 1))), spam, ham)


def explain(site: Model, personal: Model | None, message: Message) -> list[Reason]:
    names, found = text.named_terms(message), terms(message)
    weights = zip(found.tolist(), *(w.tolist() for w in _weights(site, personal, found)), strict=True)
    return [Reason(names[term], s + p, abs(p) > abs(s)) for term, s, p in weights if s + p]
