"""Compare runs: pool the seeds, and compute each group's gain over a baseline on the same questions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from statistics import fmean

import msgspec

from ..models import Prediction
from ..models.evaluation.intervals import AccuracyDifference, average_over_seeds
from ..storage import Home, ParameterError
from ..storage.files import StrPath
from ..storage.runs import Run

_TRAINING_SIZE_SETTINGS = ("fraction", "count")


class Group(msgspec.Struct, frozen=True):
    """The runs of one name that differ only in their seeds.

    Attributes:
        name: The name of the runs.
        runs: Their IDs.
        scored_on: The number of evaluation questions and their split, such as `1,954 dev`.
        accuracies: The accuracy of each run, from 0 to 1.
        accuracy: The mean accuracy, or `None` if the runs were not evaluated.
        interval: The 95% confidence interval of `accuracy`.
        baseline: The name of the group that `gain` is relative to.
        gain: The paired difference in accuracy from the baseline.
        note: Marks the best point of a grid, and an interval that omits the variance over seeds.
    """

    name: str
    runs: list[str]
    scored_on: str | None = None
    accuracies: list[float] = []
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    baseline: str | None = None
    gain: AccuracyDifference | None = None
    note: str = ""


def recorded_runs(*patterns: str, home: StrPath | Home | None = None) -> list[Run]:
    """Read runs from the catalog.

    Args:
        *patterns: Run, recipe or stage names, shell patterns, or ID prefixes of at least 8 characters.
        home: The home directory.

    Returns:
        The runs that match any pattern, or all runs if there is no pattern, oldest first.

    Raises:
        ParameterError: A pattern matches no run.
        ServiceError: The catalog cannot be read.
    """
    from ..storage.catalog import Catalog

    home = Home(home)
    runs = Catalog(home).list_runs(home_id) if (home_id := home.read_manifest().id) else []
    for pattern in patterns:
        if not any(matches_pattern(run, pattern) for run in runs):
            raise ParameterError(f"no run matches {pattern!r}: expected a run, recipe or stage name, or a run ID")
    return [run for run in runs if not patterns or any(matches_pattern(run, pattern) for pattern in patterns)]


def matches_pattern(run: Run, pattern: str) -> bool:
    """Return whether `pattern` matches the name, recipe or stage of `run`, or is a prefix of its ID."""
    recipe, _, label = run.name.partition("/")
    stage = label.partition(" ")[0]
    names = (run.name, recipe, label, stage, f"{recipe}/{stage}")
    matches_id = len(pattern) >= 8 and run.id.startswith(pattern)
    return matches_id or any(name == pattern or fnmatchcase(name, pattern) for name in names)


def compare(runs: Iterable[Run], baseline: str | None = None) -> list[Group]:
    """Group runs that differ only in their seeds, and compute each group's accuracy and gain.

    Args:
        runs: The runs to compare.
        baseline: A pattern, as in `recorded_runs`, for the baseline among `runs`. A gain requires the same evaluation
            questions. If several baseline groups qualify, the most accurate one with the same `fraction` and `count` of
            training data is used.

    Returns:
        The groups, in order of their first run.

    Raises:
        ParameterError: `baseline` matches no run that has predictions.
    """
    families: defaultdict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in runs:
        families[run.name, run.family].append(run)
    baseline_families = [
        family
        for family in families.values()
        if baseline and matches_pattern(family[-1], baseline) and family[-1].predictions
    ]
    if baseline and not baseline_families:
        raise ParameterError(f"`baseline={baseline!r}` matches no run with predictions")
    return [
        _summarize_group(
            family, None if family in baseline_families else _select_baseline(family[0], baseline_families)
        )
        for family in families.values()
    ]


def _select_baseline(run: Run, baseline_families: Sequence[list[Run]]) -> list[Run] | None:
    paired = [
        family
        for family in baseline_families
        if run.evaluation_data and _get_evaluation_checksum(family[0]) == _get_evaluation_checksum(run)
    ]
    same_size = [
        family
        for family in paired
        if all(family[0].settings.get(key) == run.settings.get(key) for key in _TRAINING_SIZE_SETTINGS)
    ]
    candidates = same_size or (paired if len(paired) == 1 else [])
    return max(candidates, key=lambda family: fmean(base.accuracy or 0 for base in family), default=None)


def _get_evaluation_checksum(run: Run) -> str | None:
    return run.evaluation_data and run.evaluation_data.checksum


def _summarize_group(runs: list[Run], baseline: list[Run] | None) -> Group:
    latest_run, ids = runs[-1], [run.id for run in runs]
    if latest_run.accuracy is None or not latest_run.evaluation_data:
        return Group(latest_run.name, ids)
    credits = _get_question_credits(runs)
    mean = average_over_seeds(credits)
    return Group(
        latest_run.name,
        ids,
        scored_on=f"{latest_run.evaluation_data.items:,} " + ("held out" if "holdout" in latest_run.data else "dev"),
        accuracies=[run.accuracy or 0 for run in runs],
        accuracy=mean.accuracy,
        interval=mean.interval,
        baseline=baseline[-1].name if baseline else None,
        gain=AccuracyDifference.from_paired(credits, _get_question_credits(baseline)) if baseline else None,
        note="; ".join(filter(None, [latest_run.note, _describe_single_seed(runs, baseline)])),
    )


def _describe_single_seed(runs: Sequence[Run], baseline: Sequence[Run] | None) -> str:
    """Return the label for an interval from one training seed. A model that was not trained here has no seed."""
    if len(runs) == 1 and "train" in runs[0].data:
        return "one seed: no seed variance in the intervals"
    if baseline and len(baseline) == 1 and "train" in baseline[0].data:
        return "one baseline seed: its seed variance is not in the gain"
    return ""


def _get_question_credits(runs: Sequence[Run]) -> list[list[float]]:
    predictions_by_run = (msgspec.convert(run.predictions, list[Prediction]) for run in runs)
    return [[prediction.credit for prediction in rows if prediction.label is not None] for rows in predictions_by_run]
