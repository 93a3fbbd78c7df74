"""Types, states, errors and statistics. No I/O."""
