"""Evaluating a model as a `Run`, and recording runs in the catalog."""

import os
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

import msgspec

from ...storage import Home
from ...storage.files import StrPath
from ...storage.runs import Run, compute_fingerprint
from ...tasks import Question
from ..metadata import compute_model_identity, describe_dataset, read_metadata
from ..scoring.prompts import Scoring
from ..scoring.scorer import Scorer
from .evaluate import evaluate


def evaluate_to_run(
    model: StrPath,
    questions: Sequence[Question],
    *,
    name: str,
    files: Sequence[str],
    role: str = "dev",
    scoring: Scoring | None = None,
    device: str | None = None,
) -> Run:
    """Load `model` from its files, evaluate it, and return the result as a run. The run is not recorded.

    Args:
        model: The Hub name or directory of the model.
        questions: The questions. If it is empty, the model is not loaded and the run has only its training metrics.
        name: The name of the run.
        files: The files from which `questions` were read.
        role: The key of the questions in `Run.data`.
        scoring: The scoring method, or None for the default.
        device: A torch device, or None for the default.

    Returns:
        The run, with the same metrics that `evaluate` returns for the saved model.

    Raises:
        ParameterError: A question has invalid choices, or `scoring` is invalid.
        ModelError: The model cannot be loaded, or cannot score the questions.
    """
    metadata, identity = read_metadata(model), compute_model_identity(model)
    data, metrics = ({"train": metadata.train}, dict(metadata.metrics)) if metadata else ({}, {})
    predictions = []
    if questions:
        with closing(Scorer.load(os.fspath(model), device=device)) as scorer:
            result = msgspec.to_builtins(evaluate(questions, scorer, scoring))
        data[role], predictions = describe_dataset(questions, files), result.pop("predictions")
        metrics |= {key: value for key, value in result.items() if key != "model"}
    evaluation_key = [data[role].checksum, metrics["scoring"]] if questions else []
    return Run(
        id=compute_fingerprint(identity.id, evaluation_key, name),
        family=compute_fingerprint(identity.family, evaluation_key),
        name=name,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        model=os.fspath(model),
        output=None,
        settings=msgspec.to_builtins(metadata.settings) if metadata else {},
        data=data,
        sources=metadata.sources if metadata else {},
        metrics=metrics,
        predictions=predictions,
    )


def record_runs(home: Home, *runs: Run) -> None:
    """Record `runs` in the catalog of `home`. Raises `ServiceError` if the catalog is unreachable."""
    from ...storage.catalog import Catalog

    with home.acquire_write_lock() as manifest:
        Catalog(home).record_runs(manifest.id, runs)
