"""The edge that is a Postfix content filter: LMTP in, and one SMTP copy out for each recipient."""
