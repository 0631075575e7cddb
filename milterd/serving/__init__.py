"""What every listener needs: limits, the open store, the log, metrics and the history."""
