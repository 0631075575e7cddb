"""Who sent a message, and what a mailbox knows of them.

    hops, checks, signatures -> sender
                                what one message shows, whoever it is for
    origin                      those facts as terms for the method
    record -> table -> known    what a lesson keeps of them, and a mailbox's table of hashes
    lookalikes, impersonation   whether a message poses as someone else
    rules                       the administrator's allow and block rules
    upstream, domains           another filter's flag; the site's own domains
    findings                    a sender, a table and a rule -> reason codes

docs/senders.md describes the behaviour.
"""
