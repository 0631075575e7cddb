"""`milterd setup`: looks at the host, fits the shipped files to it, and says what to do next."""
