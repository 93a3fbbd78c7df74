import pytest


@pytest.fixture
def served(home, agent, either_database):
    """A home with a daemon and the fake agent's process, on each database."""
    home.serve()
    home.process(agent.url)
    return home
