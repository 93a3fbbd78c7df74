"""How an agent is called. Each type of target is one module, named in `registry`."""

from orchestrator.targets.base import Agent, Target
from orchestrator.targets.registry import load, parse

__all__ = ["Agent", "Target", "load", "parse"]
