from datetime import UTC, datetime

import pytest

from orchestrator.domain.alerts import Alert, AlertKind


@pytest.fixture
def alert():
    return Alert(
        id="0b7c1c1e",
        kind=AlertKind.REGRESSION,
        created_at=datetime(2027, 1, 2, 2, 5, tzinfo=UTC),
        subject="Nightly",
        summary="The score fell by 12.0 points.",
        broke=[f"refund {n}" for n in range(10)],
        broke_count=25,
        link="https://evals.example/runs/7",
        command="orchestrator run 'my set.json'",
    )
