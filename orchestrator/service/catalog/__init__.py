"""Processes, and the evaluators, eval sets and data points that belong to them."""
