"""Run recipes, which chain stages over seeds and settings, and compare their runs."""

from .comparison import Group, compare, recorded_runs
from .recipe import Recipe
from .runner import Job, run_experiment

__all__ = ["Group", "Job", "Recipe", "compare", "recorded_runs", "run_experiment"]
