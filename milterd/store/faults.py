"""Opens the store for a command, which ends with one line even if a damaged page makes LMDB fault.

Checking every page beforehand would take too long, so the check comes after the fault. A handler
from the `signal` module cannot do that: it runs only after the faulting code has returned.
"""

import ctypes
import os
import signal
from contextlib import suppress

from milterd.store import files
from milterd.store.database import Purpose, Store

FAULTS = (signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT)
Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
_installed: list[object] = []  # C holds no reference to a handler


def open_store(path: str, purpose: Purpose = Purpose.COMMAND) -> Store:
    def explain(number: int) -> None:
        for fault in FAULTS:
            signal.signal(fault, signal.SIG_DFL)
        with suppress(OSError):
            try:
                files.check_structure(os.path.join(path, files.DATA), path)
            except files.StoreError as error:
                os.write(2, os.fsencode(f"milterd: {error}\n"))
                os._exit(1)
        signal.raise_signal(number)  # the store is not to blame

    _installed.append(handler := Handler(explain))
    for fault in FAULTS:
        ctypes.CDLL(None).signal(int(fault), handler)
    return Store(path, purpose)
