"""The edge that speaks the protocol of SpamAssassin's daemon, to spamc, Exim and Haraka."""
