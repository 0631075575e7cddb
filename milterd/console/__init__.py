"""The helpdesk's web pages. `pages` needs only Jinja, so that `milterd report` can write them to a file."""
