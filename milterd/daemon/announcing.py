"""What the daemon says once it is ready."""

from milterd import __version__
from milterd.config.endpoint import Endpoint
from milterd.daemon.listeners import Listening
from milterd.serving.log import log

POSTFIX_CHROOT = "/var/spool/postfix/"


def announce(listeners: list[Listening], store: str) -> None:
    served = ", ".join(f"{listening.name} on {listening.endpoint}" for listening in listeners)
    log.say(f"milterd {__version__} is ready: {served}; store {store}")
    for listening in listeners:
        if listening.name == "milter":
            log.say("for Postfix, put these lines in main.cf and run 'postfix reload':")
            log.say(f"smtpd_milters = {_as_postfix_reaches(listening.endpoint)}")
            log.say("milter_default_action = accept")


def _as_postfix_reaches(endpoint: Endpoint) -> Endpoint:
    """Postfix runs in its queue directory, so a relative path holds with or without a chroot."""
    if endpoint.path is not None:
        return Endpoint(path=endpoint.path.removeprefix(POSTFIX_CHROOT))
    return endpoint._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(endpoint.host, endpoint.host))
