"""The first format of the store."""

import sqlalchemy as sa
from alembic import op

from orchestrator.store import jobs

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alert_channels",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("kinds", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("busy_until", sa.BigInteger),
        sa.PrimaryKeyConstraint("seq", name="pk_alert_channels"),
        sa.UniqueConstraint("id", "tenant", name="uq_alert_channels_id_tenant"),
        sa.UniqueConstraint("tenant", "name", name="uq_alert_channels_tenant_name"),
    )
    op.create_table(
        "alerts",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("alert", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_alerts"),
        sa.UniqueConstraint("id", name="uq_alerts_id"),
    )
    op.create_index("ix_alerts_tenant_seq", "alerts", ["tenant", "seq"])
    op.create_table(
        "applied",
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("entity_id", sa.Text, nullable=False),
        sa.Column("entity_created_at", sa.BigInteger, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("was_created", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("tenant", "kind", "entity_id", name="pk_applied"),
    )
    op.create_table(
        "checkpoints",
        sa.Column("run_seq", sa.BigInteger, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_seq", "position", "trial", name="pk_checkpoints"),
    )
    op.create_table(
        "comparisons",
        sa.Column("run_seq", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("comparison", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_seq", name="pk_comparisons"),
    )
    op.create_table(
        "deliveries",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("alert_id", sa.Text, nullable=False),
        sa.Column("channel_id", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("refusals", sa.Integer, nullable=False),
        sa.Column("delivered_at", sa.BigInteger),
        sa.Column("error", sa.Text),
        sa.Column("remaining", sa.Text),
        sa.PrimaryKeyConstraint("seq", name="pk_deliveries"),
        sa.UniqueConstraint("alert_id", "channel_id", name="uq_deliveries_alert_id_channel_id"),
    )
    op.create_index(
        "ix_deliveries_channel_id_delivered_at_refusals_seq",
        "deliveries",
        ["channel_id", "delivered_at", "refusals", "seq"],
    )
    op.create_table(
        "eval_sets",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("process_id", sa.Text, nullable=False),
        sa.Column("workload_id", sa.Text),
        sa.Column("folder_key", sa.Text),
        sa.Column("links", sa.Text, nullable=False),
        sa.Column("batch_size", sa.Integer, nullable=False),
        sa.Column("timeout_minutes", sa.Double, nullable=False),
        sa.Column("entry_point", sa.Text),
        sa.Column("source", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("point_count", sa.Integer, nullable=False),
        sa.Column("baseline_run_id", sa.Text),
        sa.PrimaryKeyConstraint("seq", name="pk_eval_sets"),
        sa.UniqueConstraint("id", "tenant", name="uq_eval_sets_id_tenant"),
    )
    op.create_index(
        "ix_eval_sets_tenant_process_id_name", "eval_sets", ["tenant", "process_id", "name"]
    )
    op.create_table(
        "evaluators",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("process_id", sa.Text, nullable=False),
        sa.Column("workload_id", sa.Text),
        sa.Column("folder_key", sa.Text),
        sa.Column("external_id", sa.Text, nullable=False),
        sa.Column("evaluator_type_id", sa.Text, nullable=False),
        sa.Column("evaluator_config", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_evaluators"),
        sa.UniqueConstraint("id", "tenant", name="uq_evaluators_id_tenant"),
    )
    op.create_index(
        "ix_evaluators_tenant_process_id_name", "evaluators", ["tenant", "process_id", "name"]
    )
    op.create_table(
        "expired_runs",
        sa.Column("run_seq", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("run_seq", name="pk_expired_runs"),
    )
    op.create_table(
        "heartbeats",
        sa.Column("schedule_id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("busy_until", sa.BigInteger),
        sa.PrimaryKeyConstraint("schedule_id", name="pk_heartbeats"),
    )
    op.create_table(
        "input_files",
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("sha256", "tenant", name="pk_input_files"),
    )
    op.create_table(
        "lanes",
        sa.Column("run_seq", sa.BigInteger, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("of", sa.Integer, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("tally", sa.Text, nullable=False),
        sa.Column("waiting_for", sa.Text),
        sa.PrimaryKeyConstraint("run_seq", "number", name="pk_lanes"),
    )
    op.create_table(
        "ongoing_alerts",
        sa.Column("schedule_id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("posted_at", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("schedule_id", "kind", name="pk_ongoing_alerts"),
    )
    op.create_table(
        "permits",
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("worker", sa.BigInteger, nullable=False),
        sa.Column("wanted", sa.Integer, nullable=False),
        sa.Column("held", sa.Integer, nullable=False),
        sa.Column("grown_at", sa.Double, nullable=False),
        sa.Column("renewed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("pool", "worker", name="pk_permits"),
    )
    op.create_table(
        "points",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("since", sa.Integer, nullable=False),
        sa.Column("until", sa.Integer),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("must_pass", sa.Boolean, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_points"),
        sa.UniqueConstraint(
            "collection", "position", "since", name="uq_points_collection_position_since"
        ),
    )
    op.create_index("ix_points_collection_id", "points", ["collection", "id"])
    op.create_index("ix_points_collection_name", "points", ["collection", "name"])
    op.create_table(
        "processes",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_processes"),
        sa.UniqueConstraint("id", "tenant", name="uq_processes_id_tenant"),
        sa.UniqueConstraint("tenant", "name", name="uq_processes_tenant_name"),
    )
    op.create_table(
        "results",
        sa.Column("run_seq", sa.BigInteger, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("point_seq", sa.BigInteger, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("passed", sa.Boolean, nullable=False),
        sa.Column("unscored", sa.Boolean, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("usage", sa.Text),
        sa.Column("harness_usage", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("scores", sa.Text, nullable=False),
        sa.Column("generated_inputs", sa.Text),
        sa.Column("tool_calls", sa.Text),
        sa.Column("output", sa.Text),
        sa.PrimaryKeyConstraint("run_seq", "position", "trial", name="pk_results"),
    )
    op.create_index(
        "ix_results_errored",
        "results",
        ["run_seq", "position", "trial"],
        sqlite_where=sa.text("error IS NOT NULL"),
        postgresql_where=sa.text("error IS NOT NULL"),
    )
    op.create_index(
        "ix_results_failed",
        "results",
        ["run_seq", "position", "trial"],
        sqlite_where=sa.text("passed = 0"),
        postgresql_where=sa.text("NOT passed"),
    )
    op.create_index(
        "ix_results_unscored",
        "results",
        ["run_seq", "position", "trial"],
        sqlite_where=sa.text("unscored IS 1"),
        postgresql_where=sa.text("unscored IS true"),
    )
    op.create_table(
        "run_leases",
        sa.Column("run_seq", sa.BigInteger, nullable=False),
        sa.Column("worker", sa.BigInteger, nullable=False),
        sa.Column("renewed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_seq", name="pk_run_leases"),
    )
    op.create_table(
        "runs",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("process_id", sa.Text, nullable=False),
        sa.Column("eval_set_id", sa.Text, nullable=False),
        sa.Column("eval_set_name", sa.Text, nullable=False),
        sa.Column("collection", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("data_points", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("foreground", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("started_at", sa.BigInteger),
        sa.Column("finished_at", sa.BigInteger),
        sa.Column("score", sa.Double),
        sa.Column("schedule_id", sa.Text),
        sa.Column("parent_run_id", sa.Text),
        sa.Column("workload_id", sa.Text),
        sa.Column("folder_key", sa.Text),
        sa.Column("solution_id", sa.Text),
        sa.Column("project_id", sa.Text),
        sa.Column("debug_mode", sa.Text),
        sa.Column("baseline_run_id", sa.Text),
        sa.Column("verdict", sa.Text),
        sa.Column("cause", sa.Text),
        sa.Column("verdict_summary", sa.Text),
        sa.Column("overdue_at", sa.BigInteger),
        sa.Column("reason", sa.Text),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("summary", sa.Text),
        sa.PrimaryKeyConstraint("seq", name="pk_runs"),
        sa.UniqueConstraint("id", name="uq_runs_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_runs_collection", "runs", ["collection"])
    op.create_index("ix_runs_eval_set_id_seq", "runs", ["eval_set_id", "seq"])
    op.create_index("ix_runs_overdue_at", "runs", ["overdue_at"])
    op.create_index("ix_runs_process_id_seq", "runs", ["process_id", "seq"])
    op.create_index("ix_runs_schedule_id_seq", "runs", ["schedule_id", "seq"])
    op.create_index("ix_runs_status_schedule_id", "runs", ["status", "schedule_id"])
    op.create_table(
        "schedules",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("process_id", sa.Text, nullable=False),
        sa.Column("workload_id", sa.Text),
        sa.Column("folder_key", sa.Text),
        sa.Column("eval_set_id", sa.Text, nullable=False),
        sa.Column("cron", sa.Text, nullable=False),
        sa.Column("timezone", sa.Text, nullable=False),
        sa.Column("overlap", sa.Text, nullable=False),
        sa.Column("grace_minutes", sa.Double, nullable=False),
        sa.Column("trials", sa.Integer, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("max_cost", sa.Double),
        sa.Column("max_tokens", sa.BigInteger),
        sa.Column("confirm", sa.Boolean, nullable=False),
        sa.Column("overdue_minutes", sa.Double, nullable=False),
        sa.Column("heartbeat_url", sa.Text),
        sa.Column("state", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("pause_reason", sa.Text),
        sa.Column("next_slot", sa.BigInteger),
        sa.Column("planned_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("seq", name="pk_schedules"),
        sa.UniqueConstraint("id", "tenant", name="uq_schedules_id_tenant"),
    )
    op.create_index("ix_schedules_eval_set_id", "schedules", ["eval_set_id"])
    op.create_index("ix_schedules_next_slot", "schedules", ["next_slot"])
    op.create_index("ix_schedules_planned_at", "schedules", ["planned_at"])
    op.create_index(
        "ix_schedules_tenant_process_id_name", "schedules", ["tenant", "process_id", "name"]
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("credential", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sign_ins"),
    )
    op.create_table(
        "slots",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("schedule_id", sa.Text, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("recorded_at", sa.BigInteger, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.PrimaryKeyConstraint("seq", name="pk_slots"),
        sa.UniqueConstraint("schedule_id", "due_at", name="uq_slots_schedule_id_due_at"),
    )
    op.create_index("ix_slots_schedule_id_seq", "slots", ["schedule_id", "seq"])
    op.create_index("ix_slots_status_schedule_id", "slots", ["status", "schedule_id"])
    op.create_table(
        "tokens",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("seq", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
        sa.UniqueConstraint("id", "tenant", name="uq_tokens_id_tenant"),
    )
    if op.get_bind().dialect.name == "postgresql":
        jobs.install(op.get_bind())
