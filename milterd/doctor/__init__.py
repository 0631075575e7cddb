"""`milterd doctor`: checks that change nothing, each with the fix for its failure."""
