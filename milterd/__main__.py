"""Finds the command, loads the settings, and turns any failure into one line."""

import gc
import os
import sys

from milterd.cli.commands import parse
from milterd.cli.terminal import warn
from milterd.core.errors import MilterdError

COLLECT_AFTER = 50_000  # new objects: a page or a ledger makes thousands, and hardly any cycles


def run(argv: list[str]) -> int:
    from milterd.config import load_settings

    arguments = parse(argv)
    settings = load_settings(arguments.config, arguments.store)
    user = getattr(arguments, "user", None)
    if (
        user
        and "@" not in user
        and not (settings.addresses.default_domain or user.lower() in settings.aliases)
    ):
        warn(f"'{user}' has no domain: give the whole address, or set addresses.default_domain")
    gc.freeze()  # what the imports made lives until exit, so collecting it is wasted time
    status: int = arguments.run(arguments, settings)
    sys.stdout.flush()
    gc.freeze()  # and so is collecting the rest at exit
    return status


def main() -> None:
    # BLAS threads only spin on arrays of our size. numpy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(COLLECT_AFTER)
    bytes(4 << 20)  # once it has freed a large block, glibc stops trimming the heap after each message
    try:
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # as after SIGPIPE; a normal exit would flush and fail again
    except MilterdError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception as error:
        if os.environ.get("MILTERD_TRACEBACK"):
            raise
        cause = f"internal error: {error!r} (set MILTERD_TRACEBACK=1 for a bug report)"
    sys.exit("milterd: " + " ".join(cause.split()))


if __name__ == "__main__":
    main()
