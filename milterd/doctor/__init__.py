"""`milterd doctor`: checks that change no mail and no model, each with the fix for its failure."""
