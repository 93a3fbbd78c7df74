"""A run's budget in cost or tokens."""

from orchestrator.domain.results import Tally
from orchestrator.domain.runs import Plan

BUDGET_REMEDY = "Resume it with a larger --max-cost or --max-tokens."


def overspent(plan: Plan, spent: Tally) -> str | None:
    """Why the run must pause, if it must."""
    if plan.max_tokens is not None and spent.tokens >= plan.max_tokens:
        return f"Out of budget: used {spent.tokens:,} of {plan.max_tokens:,} tokens"
    if plan.max_cost is not None and spent.dollars >= plan.max_cost:
        return f"Out of budget: spent ${spent.dollars:g} of ${plan.max_cost:g}"
    if plan.max_cost is not None and spent.unpriced_tokens:
        return (
            f"The budget of ${plan.max_cost:g} cannot be kept: "
            f"{spent.unpriced_tokens:,} tokens have no known price"
        )
    return None
