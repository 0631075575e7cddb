"""Whether the [trust] table fits this host, and whether a sender could forge what milterd then believes."""

from collections.abc import Iterator

from milterd.admin.checkers import Checker, Mta, find_checkers, find_mta, has_spam_filter, place_of
from milterd.core.settings import Trust
from milterd.doctor.findings import Finding, Installation


def check_trust(installation: Installation) -> Iterator[Finding]:
    trust = installation.settings.trust
    if not (mta := find_mta(installation.postfix_directory)):
        if trust.authserv_id:
            text = "no Postfix or Sendmail was found, so forged Authentication-Results may get through"
            yield Finding("warn", text, "make sure that the mail server removes those with your id")
        return
    checkers = find_checkers(installation.postfix_directory.parent, mta)
    if trust.authserv_id:
        yield from _believed(trust, checkers, _own_place(installation, mta))
    elif sound := [checker for checker in checkers if not checker.flaw]:
        checks = ", ".join(f'"{kind}"' for kind in sound[0].checks)
        fix = f'set trust.authserv_id = "{sound[0].authserv_id}" and trust.checks = [{checks}]'
        yield Finding("warn", f"the results of {sound[0].name} go unused", fix)
    # On trial under another prefix, the other filter's flag stands anyway.
    if has_spam_filter(mta) and not trust.upstream and installation.settings.header_prefix == "X-Spam":
        text = "another spam filter runs here, and mail that only it flags reaches the inbox"
        yield Finding("warn", text, "set trust.upstream = true")


def _own_place(installation: Installation, mta: Mta) -> int:
    """A content filter and spamd come after all milters."""
    listener = installation.endpoints.get("milter")
    place = listener and place_of(mta, "milterd", listener.path or str(listener.port))
    return len(mta.milters) if place is None else place


def _believed(trust: Trust, checkers: list[Checker], own_place: int) -> Iterator[Finding]:
    ours = [each for each in checkers if each.authserv_id == (trust.authserv_id or "").lower()]
    findings = []
    for checker in (each for each in ours if not set(each.checks).isdisjoint(trust.checks)):
        if checker.place > own_place:
            text = f"{checker.name} runs after milterd, so forged Authentication-Results get through"
            findings.append(Finding("warn", text, "put milterd last in the list of milters"))
        elif checker.flaw:
            text = f"a forged pass gets through {checker.name}: {checker.flaw[0]}"
            findings.append(Finding("warn", text, checker.flaw[1]))
    checked = [kind for kind in trust.checks if any(kind in checker.checks for checker in ours)]
    if unchecked := [kind for kind in trust.checks if kind not in checked]:
        text = (
            f"nothing that was found here writes {' or '.join(unchecked)} results as {trust.authserv_id},"
            " so forged Authentication-Results get through, unless a relay in front removes them"
        )
        if checked:
            fix = "set trust.checks = [" + ", ".join(f'"{kind}"' for kind in checked) + "]"
        elif checkers:
            fix = f'set trust.authserv_id = "{checkers[0].authserv_id}", which {checkers[0].name} uses'
        else:
            fix = "remove trust.authserv_id, or add OpenDKIM or rspamd before milterd"
        findings.append(Finding("warn", text, fix))
    names = " and ".join(checker.name for checker in ours)
    yield from findings or [Finding("ok", f"only the results of {names or 'no checker'} are believed")]
