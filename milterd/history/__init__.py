"""Past verdicts, and what users did with the messages. It holds what a mail log would, and no body text."""
