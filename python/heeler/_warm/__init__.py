"""Forked workers: the server behind --warm, and the standbys that it and `heeler.fork` make."""
