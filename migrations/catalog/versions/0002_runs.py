"""The table of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Create the table `sensegraph_runs`."""
    op.create_table(
        "sensegraph_runs",
        sa.Column("home", sa.String(32), primary_key=True),
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("family", sa.String(32), nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("finished", sa.String(32), nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("output", sa.Text),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Column("sources", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("predictions", sa.JSON, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        if_not_exists=True,
    )
