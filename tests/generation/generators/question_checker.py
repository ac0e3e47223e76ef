"""Checks generated questions against a plain list of facts. It shares no code with the generators."""

import re
from collections import Counter, defaultdict

SYMMETRIC = {"RelatedTo", "SimilarTo", "EtymologicallyRelatedTo", "Synonym", "Antonym", "DistinctFrom"}


class QuestionChecker:
    def __init__(self, facts):
        self.facts = set(facts)
        self.degree = Counter(name for head, _, tail in self.facts for name in (head, tail))
        self.tails = defaultdict(set)
        for head, relation, tail in self.facts:
            self.tails[head, relation].add(tail)

    def is_true(self, head, relation, tail):
        return (head, relation, tail) in self.facts or (relation in SYMMETRIC and (tail, relation, head) in self.facts)

    def check_ams(self, item):
        (head, relation, tail), sentence = item.evidence["fact"], item.evidence["sentence"]
        masks_head = item.evidence["masked"] == "head"
        answer, other = (head, tail) if masks_head else (tail, head)
        assert (head, relation, tail) in self.facts
        assert relation not in ("RelatedTo", "IsA")
        assert item.choices[item.label] == answer
        assert len(set(item.choices)) == len(item.choices)
        for choice in item.choices:
            assert ((choice, relation, tail) if masks_head else (head, relation, choice)) in self.facts
        before, after = item.question.split("[QW]")
        assert after.endswith("?")
        assert sentence.startswith(before)
        surface_form, rest = sentence[len(before) :][: len(answer)], sentence[len(before) + len(answer) :]
        assert surface_form.replace("İ", "I").lower() == answer
        assert not before[-1:].isalnum() and not rest[:1].isalnum()
        assert re.sub(r"\W", "", rest) == re.sub(r"\W", "", after)
        assert re.search(rf"(?<![^\W_]){re.escape(other)}(?![^\W_])", f"{before}\n{rest}".replace("İ", "I").lower())

    def get_subset(self, evidence, name):
        first, second = (
            self.is_true(evidence["a"], evidence["r1"], name),
            self.is_true(name, evidence["r2"], evidence["c"]),
        )
        return {(True, False): 1, (True, True): 2, (False, True): 3, (False, False): 4}[first, second]

    def check_logic(self, item):
        a, r1, b, r2, c = (item.evidence[key] for key in ("a", "r1", "b", "r2", "c"))
        assert (a, r1, b) in self.facts and (b, r2, c) in self.facts
        assert r1 != r2 and len({a, b, c}) == 3
        assert len(set(item.choices)) == len(item.choices)
        satisfying = [
            i for i, name in enumerate(item.choices) if self.get_subset(item.evidence, name) in item.evidence["subsets"]
        ]
        assert satisfying == [item.label]

    def check_qa(self, item):
        head, relation, tail = item.evidence["fact"]
        assert (head, relation, tail) in self.facts
        if "Person" not in head:
            assert [self.is_true(head, relation, choice) for choice in item.choices].count(True) == 1
            assert item.choices[item.label] == tail

    def compute_heuristic_accuracies(self, items):
        """Return the accuracy on `items` of each heuristic that sees only the choices. Ties share the credit."""
        keys = {"highest degree": self.degree.__getitem__, "longest": len, "shortest": lambda name: -len(name)}
        correct_counts = Counter()
        for item in items:
            for name, key in keys.items():
                values = [key(choice) for choice in item.choices]
                correct_counts[name] += (values[item.label] == max(values)) / values.count(max(values))
        return {name: correct_counts[name] / len(items) for name in keys}


def has_uniform_labels(items):
    """Return whether the count of each label in `items` is within four standard errors of uniform."""
    choice_count = len(items[0].choices)
    counts = Counter(item.label for item in items)
    return all(
        abs(counts[i] - len(items) / choice_count) < 4 * (len(items) * (choice_count - 1)) ** 0.5 / choice_count
        for i in range(choice_count)
    )
