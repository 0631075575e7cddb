"""The console's logins, in a private file in the store's directory.

Passwords are kept as scrypt hashes (RFC 7914). The file is replaced whole, so a running console sees
a change at its next request.
"""

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from milterd.core.errors import MilterdError
from milterd.store import files

NAME = "logins.json"
FIRST_LOGIN = "admin"
MIN_PASSWORD, MAX_PASSWORD = 10, 1024
_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")


class Login(NamedTuple):
    name: str
    secret: str  # salt:hash
    domain: str | None = None  # the only one whose mailboxes it sees
    read_only: bool = False

    def accepts(self, password: str) -> bool:
        return hmac.compare_digest(self.secret, _secret(password, self.secret.partition(":")[0]))


def new_password() -> str:
    return secrets.token_urlsafe(15)


def read_logins(store: str) -> dict[str, Login]:
    path = os.path.join(store, NAME)
    try:
        with open(path, "rb") as file:
            return {name: Login(name, **fields) for name, fields in json.load(file).items()}
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, AttributeError):
        raise MilterdError(
            f"{path} is damaged: delete it, and run 'milterd console --add-login NAME'"
        ) from None


def add_login(
    store: str, name: str, password: str, domain: str | None = None, read_only: bool = False
) -> None:
    """It replaces a login of the same name."""
    if not _NAME.fullmatch(name := name.lower()):
        raise MilterdError(f"{name!r} cannot be a login: use up to 64 letters, digits and . _ @ -")
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise MilterdError(f"a password needs {MIN_PASSWORD} to {MAX_PASSWORD} characters")
    if domain is not None and not re.fullmatch(r"[^@\s]+", domain := domain.lower().strip("@.")):
        raise MilterdError(f"{domain!r} is not a domain like example.com")
    login = Login(name, _secret(password, secrets.token_hex(16)), domain, read_only)
    _write(store, read_logins(store) | {name: login})


def remove_login(store: str, name: str) -> None:
    logins = read_logins(store)
    if logins.pop(name.lower(), None) is None:
        raise MilterdError(f"there is no login {name!r}")
    _write(store, logins)


def create_first_login(store: str) -> str | None:
    """Returns the password of FIRST_LOGIN, or None if there are logins already."""
    if read_logins(store):
        return None
    add_login(store, FIRST_LOGIN, password := new_password())
    return password


def _secret(password: str, salt: str) -> str:
    digest = hashlib.scrypt(
        password.encode(errors="replace"), salt=salt.encode(), n=2**14, r=8, p=5, dklen=32
    )
    return f"{salt}:{digest.hex()}"


def _write(store: str, logins: Mapping[str, Login]) -> None:
    files.make_directory(store)
    path = os.path.join(store, NAME)
    scratch = f"{path}.{secrets.token_hex(4)}"
    fields = {
        n: {"secret": x.secret, "domain": x.domain, "read_only": x.read_only} for n, x in logins.items()
    }
    try:
        with open(files.create_file(scratch), "w") as file:
            json.dump(fields, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)
    finally:
        files.remove_if_present(scratch)
