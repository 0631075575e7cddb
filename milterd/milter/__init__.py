"""The milter listener, for Postfix and Sendmail."""
