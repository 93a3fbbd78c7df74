"""Evaluators that need no model: pure comparisons of a reply with what was expected."""
