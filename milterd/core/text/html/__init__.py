"""What a mail client shows of an HTML page. Start at page.py."""
