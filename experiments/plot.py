"""Plot a comparison of runs."""

from collections.abc import Sequence
from pathlib import Path

from ..storage import NoDataError, ParameterError
from ..storage.errors import require_extra
from ..storage.files import StrPath, atomic_path
from .comparison import Group


def plot_groups(groups: Sequence[Group], path: StrPath) -> None:
    """Plot the accuracy of each of `groups`, per seed and with its interval, and its gain over the baseline, to `path`.

    Raises `ParameterError` for an unsupported suffix, `NoDataError` if no group has an accuracy, and `DependencyError`
    without matplotlib.
    """
    require_extra("models", "matplotlib")
    from matplotlib.figure import Figure

    groups = [group for group in groups if group.interval]
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ParameterError(f"the plot file {str(path)!r} must end in .png, .svg or .pdf")
    if not groups:
        raise NoDataError("cannot plot: none of the runs has an accuracy")
    baselines = {group.baseline for group in groups if group.gain}
    figure = Figure((11 if baselines else 8, 1.2 + 0.35 * len(groups)), dpi=150, layout="constrained")
    axes = figure.subplots(1, 2 if baselines else 1, sharey=True, squeeze=False)[0]
    for row, group in enumerate(groups):
        panels = [(group.accuracy, group.interval), *([(group.gain.gap, group.gain.interval)] if group.gain else [])]
        for panel, (value, interval) in zip(axes, panels, strict=False):
            panel.hlines(row, *(100 * bound for bound in interval or ()), color="C0")
            panel.plot(100 * (value or 0), row, "o", color="C0")
        axes[0].plot([100 * value for value in group.accuracies], [row] * len(group.accuracies), "k|", markersize=9)
    names = [f"{group.name} ({group.note})" if group.note else group.name for group in groups]
    axes[0].set_yticks(range(len(groups)), names, parse_math=False)
    axes[0].set(xlabel="accuracy (%), 95% interval and seeds", ylim=(len(groups) - 0.5, -0.5))
    for panel in axes[1:]:
        panel.axvline(0, color="gray", linewidth=0.8)
        baseline_name = next(iter(baselines)) if len(baselines) == 1 else "the baseline"
        panel.set_xlabel(f"points over {baseline_name}, paired 95% interval", parse_math=False)
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path)
