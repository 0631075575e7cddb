"""The hub's tables, and the steps that make them or bring an earlier schema up to date.

The first host that may write does that, in one transaction. From then on a host of an earlier release
treats the hub as down: it learns into its own store, and sends that once it has been upgraded.
"""

from milterd.hub import history, rules
from milterd.hub.connection import Hub, HubError

VERSION = 2
SCHEMA_LOCK = 0x6D696C74_65726400

# Hashed terms do not compress, so EXTERNAL spares the server the attempt.
FIRST_TABLES = """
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
    INSERT INTO milterd_hub VALUES (1, '', 0)
"""
# What an MX needs of the tables that schema 2 adds. Whoever reads the models gets it in the upgrade,
# and any other right to the models holds for these tables too.
MX_RIGHTS = {"milterd_rules": "SELECT", "milterd_history": "SELECT, INSERT"}
GRANTS = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = 'milterd_models'::regclass
"""


def version_of(hub: Hub) -> int:
    """0 if it has no tables yet. Refuses those of a newer release."""
    if not hub.run("SELECT 1 FROM pg_class WHERE relname = 'milterd_hub' AND pg_table_is_visible(oid)"):
        return 0
    versions = hub.run("SELECT version FROM milterd_hub")
    if not versions:
        raise HubError("the hub's table milterd_hub is empty: is the database being restored?")
    if versions[0][0] > VERSION:
        raise HubError(f"the hub has schema {versions[0][0]}, from a newer milterd: upgrade this host")
    return int(versions[0][0])


def prepare(hub: Hub, scheme: str) -> None:
    """For a host that will publish."""
    if (version := version_of(hub)) < VERSION:
        if version and not hub.run("SELECT has_table_privilege('milterd_hub', 'UPDATE')")[0][0]:
            raise HubError(f"the hub has schema {version}: upgrade a host whose role may write to it")
        with hub.transaction():
            hub.run("SELECT pg_advisory_xact_lock(%s)", SCHEMA_LOCK)
            _upgrade(hub, version_of(hub), scheme)
    if (theirs := hub.run("SELECT scheme FROM milterd_hub")[0][0]) != scheme:
        raise HubError(
            f"the hub holds terms of the scheme '{theirs}', but the configured method needs '{scheme}':"
            " give every host the same 'method'"
        )


def _upgrade(hub: Hub, version: int, scheme: str) -> None:
    if version < 1:
        hub.run(FIRST_TABLES)
        hub.run("UPDATE milterd_hub SET scheme = %s", scheme)
    if version < 2:
        hub.run(rules.TABLES)
        hub.run(history.TABLES)
        for role, right in hub.run(GRANTS):  # regrole has quoted the name
            for table, rights in MX_RIGHTS.items():
                hub.run(f"GRANT {rights if right == 'SELECT' else right} ON {table} TO {role}")
    hub.run("UPDATE milterd_hub SET version = %s", VERSION)
