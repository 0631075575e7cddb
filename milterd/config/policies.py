"""The [policy_for."DOMAIN or ADDRESS"] tables."""

from typing import Any

from milterd.config.values import BadSettingError, Place, as_table, checked_table, dotted
from milterd.core.addresses import is_under_catch_all, mailbox_of, spellings, unaliased
from milterd.core.policy import policy_of
from milterd.core.settings import Policy, Settings


def checked_policies(tables: object, settings: Settings) -> dict[str, dict[str, Any]]:
    """By the name that `policy_of` looks up."""
    _check_thresholds(settings.policy, ("policy", "reject_at"))
    policies: dict[str, dict[str, Any]] = {}
    places: dict[str, Place] = {}
    for key, table in as_table(tables, ("policy_for",)).items():
        place: Place = ("policy_for", key)
        name = _name_of(key, settings)
        if key in Policy._fields or any(isinstance(v, dict) for v in as_table(table, place).values()):
            raise BadSettingError(place, 'name a domain or address in quotes: [policy_for."example.com"]')
        if name in places:
            raise BadSettingError(place, f"means {name}, and so does {dotted(places[name])}; keep one")
        policies[name], places[name] = checked_table(table, Policy, place), place
    for name in places:
        local, at, domain = name.rpartition("@")
        for spelling in spellings(domain):
            policies.setdefault(local + at + spelling, policies[name])
    for name in [name for name in policies if "@" in name and is_under_catch_all(name, settings)]:
        mailbox = mailbox_of(name, settings)
        policies[name] = (
            policies.get(mailbox.rpartition("@")[2], {}) | policies.get(mailbox, {}) | policies[name]
        )
    settings = settings._replace(policy_for=policies)
    for name, place in places.items():
        _check_thresholds(policy_of(name, settings), place)
    return policies


def _name_of(key: str, settings: Settings) -> str:
    if "*" in key or not key.strip("@. ") or key.startswith("."):
        raise BadSettingError(("policy_for", key), "must be one domain or one address; there are no patterns")
    if key.startswith("@") or ("@" not in key and "." in key):
        return key.strip().lower().removeprefix("@").rstrip(".")
    return unaliased(key, settings) if is_under_catch_all(key, settings) else mailbox_of(key, settings)


def _check_thresholds(policy: Policy, place: Place) -> None:
    if policy.reject_at is not None and policy.reject_at < policy.flag_at:
        raise BadSettingError(
            place,
            f"reject_at ({policy.reject_at}) is below flag_at ({policy.flag_at}), so mail that is not"
            " even flagged would be rejected; raise reject_at, or set it to false",
        )
