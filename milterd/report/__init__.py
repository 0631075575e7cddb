"""`milterd report`: a page on the site, or on one user."""
