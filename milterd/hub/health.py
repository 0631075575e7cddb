"""How far a store is from the hub, in either direction. Changes neither."""

from contextlib import closing

from milterd.hub import schema
from milterd.hub.connection import Hub, HubError
from milterd.hub.progress import is_in_log, read_progress
from milterd.store.database import Store, Table
from milterd.store.summary import HubState

BACKLOG = """
    SELECT (SELECT count(*) FROM milterd_models WHERE seq > %s),
        (SELECT extract(epoch FROM now() - min(at))::float8 FROM milterd_log WHERE seq > %s)
"""


def hub_state(url: str, store: Store) -> HubState:
    with store.read() as transaction:
        progress = read_progress(transaction)
        state = HubState(transaction.count(Table.UNSENT), progress.at)
    try:
        with closing(Hub(url)) as hub:
            if not schema.version_of(hub):
                return state._replace(is_empty=True)
            taken = progress.models if is_in_log(hub, progress) else 0
            [(behind, seconds)] = hub.run(BACKLOG, taken, taken)
            return state._replace(behind=behind, lag=seconds or 0.0)
    except HubError as error:
        return state._replace(problem=str(error))
