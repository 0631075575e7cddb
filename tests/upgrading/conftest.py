from tests.hub.conftest import postgres
from tests.upgrading.released import released

__all__ = ["postgres", "released"]
