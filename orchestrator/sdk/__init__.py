"""What a Python agent imports to have its tools simulated and traced. Standard library only."""

from orchestrator.sdk.client import SimulatedError, SimulationError
from orchestrator.sdk.middleware import EvalMiddleware
from orchestrator.sdk.scope import use_callback
from orchestrator.sdk.tools import registered_tools, tool

__all__ = [
    "EvalMiddleware",
    "SimulatedError",
    "SimulationError",
    "registered_tools",
    "tool",
    "use_callback",
]
