from tests.conftest import open_path, start_daemon

__all__ = ["open_path", "start_daemon"]
