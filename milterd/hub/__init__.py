"""Shares models between a site's hosts through PostgreSQL. See docs/hub.md.

Every host learns into its own store and scores from it. Nothing here is imported without a hub.
"""
