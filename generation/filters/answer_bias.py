"""Reject choice sets whose answer can be predicted without the question."""

from collections.abc import Mapping, Sequence

_TOLERANCE = 0.03
_INITIAL_MARGIN = 5  # excess correct guesses that are always allowed, so that small graphs yield questions


class AnswerBiasFilter:
    """Rejection filter against answer-only bias.

    Tracks four heuristics (highest and lowest node `degree`, longest and shortest text) and rejects a choice set that
    would move any heuristic's accuracy more than `_TOLERANCE` from chance.
    """

    def __init__(self, degree: Mapping[str, int]) -> None:
        self._degree = degree
        self._accepted_count = 0
        self._excess_correct_counts = [0.0] * 4
        """For each heuristic, the number of correct guesses minus the number expected by chance."""

    def accepts(self, answer: str, distractors: Sequence[str], choice_texts: Sequence[str] | None = None) -> bool:
        """Return whether `answer` and `distractors` are acceptable, and if so add them to the statistics.

        `choice_texts` gives their displayed texts, answer first, if those differ from the concept names.
        """
        names = (answer, *distractors)
        chance = 1 / len(names)
        limit = _INITIAL_MARGIN + _TOLERANCE * self._accepted_count
        excess_counts = []
        for values in ([self._degree[name] for name in names], list(map(len, choice_texts or names))):
            answer_value = values[0]
            for extreme in (max(values), min(values)):
                excess = (
                    self._excess_correct_counts[len(excess_counts)]
                    + (1 / values.count(answer_value) if answer_value == extreme else 0)
                    - chance
                )
                if abs(excess) > limit:
                    return False
                excess_counts.append(excess)
        self._excess_correct_counts = excess_counts
        self._accepted_count += 1
        return True
