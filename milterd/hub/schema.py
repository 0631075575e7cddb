"""The hub's tables, made on first use."""

from milterd.hub.connection import Hub, HubError

VERSION = 1
CHANNEL = "milterd"
SCHEMA_LOCK = 0x6D696C74_65726400

# Hashed terms do not compress, so EXTERNAL spares the server the attempt.
TABLES = f"""
    CREATE TABLE milterd_hub (version integer NOT NULL, scheme text NOT NULL, clock bigint NOT NULL);
    CREATE TABLE milterd_log (seq bigint PRIMARY KEY, token bytea NOT NULL, at timestamptz DEFAULT now());
    CREATE TABLE milterd_models (
        owner bytea PRIMARY KEY CHECK (length(owner) BETWEEN 1 AND 511), seq bigint NOT NULL UNIQUE,
        version bytea NOT NULL, changed float8 NOT NULL, erased float8 NOT NULL, checksum bytea, model bytea
    );
    CREATE TABLE milterd_states (
        owner bytea PRIMARY KEY, lineage bytea, standing bytea, ledger bytea, previous bytea, shares bytea
    );
    CREATE TABLE milterd_terms (key bytea PRIMARY KEY, terms bytea NOT NULL);
    CREATE TABLE milterd_visits (
        owner bytea PRIMARY KEY, host text NOT NULL, at float8 NOT NULL, inode numeric, stamp numeric
    );
    ALTER TABLE milterd_models ALTER model SET STORAGE EXTERNAL;
    ALTER TABLE milterd_states ALTER previous SET STORAGE EXTERNAL;
    ALTER TABLE milterd_terms ALTER terms SET STORAGE EXTERNAL;
    INSERT INTO milterd_hub VALUES ({VERSION}, '', 0)
"""


def has_tables(hub: Hub) -> bool:
    """Refuses those of a newer release."""
    if not hub.run("SELECT 1 FROM pg_class WHERE relname = 'milterd_hub' AND pg_table_is_visible(oid)"):
        return False
    versions = hub.run("SELECT version FROM milterd_hub")
    if not versions:
        raise HubError("the hub's table milterd_hub is empty: is the database being restored?")
    if versions[0][0] > VERSION:
        raise HubError(f"the hub has schema {versions[0][0]}, from a newer milterd: upgrade this host")
    return True


def prepare(hub: Hub, scheme: str) -> None:
    """For a host that will publish."""
    if not has_tables(hub):
        with hub.transaction():
            hub.run("SELECT pg_advisory_xact_lock(%s)", SCHEMA_LOCK)
            if not has_tables(hub):
                hub.run(TABLES)
                hub.run("UPDATE milterd_hub SET scheme = %s", scheme)
    if (theirs := hub.run("SELECT scheme FROM milterd_hub")[0][0]) != scheme:
        raise HubError(
            f"the hub holds terms of the scheme '{theirs}', but the configured method needs '{scheme}':"
            " give every host the same 'method'"
        )
