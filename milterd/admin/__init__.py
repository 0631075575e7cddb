"""The facts that status, report, doctor and the console show, and the acts that they share."""
