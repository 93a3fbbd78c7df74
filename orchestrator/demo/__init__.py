"""A sample agent, its eval set, and two weeks of nightly runs to explore."""
