"""The processes of `milterd serve`: a supervisor, its workers and their sockets."""
