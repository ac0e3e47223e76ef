import itertools
import pickle

import pytest

from sensegraph.graph import Fact, Graph, load, unload
from sensegraph.retrieval import Retriever
from sensegraph.storage.errors import ParameterError
from sensegraph.tasks import Question


class LongestTailRanker:
    def rank(self, texts, context):
        words = dict.fromkeys(" ".join(texts).split(), 1)
        facts = [
            context.create_ranked_fact(record, len(record.tail), word)
            for word, records in context.graph.fetch_neighbors(words, 100, context.selection).items()
            for record in records
        ]
        return sorted(facts, key=lambda fact: -fact.score)


class EndlessRanker:
    def rank(self, texts, context):
        for index in itertools.count():
            yield context.create_ranked_fact(Fact("owl", "HasA", f"feather {index}", 1, "birds"), -index)


def retrieve_tails(retriever, question="owl"):
    return [fact.tail for fact in retriever.retrieve(question)]


def test_a_custom_ranker_gets_the_texts_the_selection_and_k(load_facts):
    load_facts("a", ("owl", "HasA", "wing"), ("owl", "HasA", "feather"), ("owl", "IsA", "predator"), ("cat", "HasA", "whisker tip"))  # fmt: skip
    question = Question(question="owl", choices=("cat",))
    with Graph.open() as graph:
        facts = Retriever(graph, ranker=LongestTailRanker(), k=2, idf_from=[question]).retrieve(question)
        assert [(fact.text, fact.score) for fact in facts] == [("cat has whisker tip", 11), ("owl is a kind of predator", 8)]  # fmt: skip
        assert facts.keywords == {"cat": 1, "owl": 1}
        retriever = Retriever(graph, LongestTailRanker(), relations="HasA", choices=False)
        assert retrieve_tails(retriever, question) == ["feather", "wing"]
        assert [len(facts) for facts in retriever.retrieve_many(["cat", "dog", "owl"])] == [1, 0, 2]


def test_a_custom_ranker_follows_loads_and_survives_pickling(load_facts):
    load_facts("a", ("owl", "HasA", "wing"))
    with Retriever.open(ranker=LongestTailRanker()) as retriever, pickle.loads(pickle.dumps(retriever)) as copy:
        load_facts("b", ("owl", "HasA", "feather"))
        assert retrieve_tails(retriever) == retrieve_tails(copy) == ["feather", "wing"]
        unload("a")
        assert retrieve_tails(retriever) == ["feather"]


def test_only_k_facts_are_read_from_a_generator(load_facts):
    load_facts("birds", ("owl", "HasA", "wing"))
    with Retriever.open(EndlessRanker(), k=2) as retriever:
        assert retrieve_tails(retriever) == ["feather 0", "feather 1"]


def test_the_content_filter_applies_before_the_limit_and_exempts_user_sources(load_facts, write_file):
    rows = (f'/a/x\t/r/HasA\t/c/en/owl\t/c/en/{tail}\t{{"weight": 1}}\n' for tail in ("pornography", "wing"))
    load("conceptnet", write_file("conceptnet.csv", "".join(rows)))
    with Graph.open() as graph:
        retriever = Retriever(graph, LongestTailRanker(), k=1)
        assert retrieve_tails(retriever) == ["wing"]
        assert retrieve_tails(Retriever(graph, LongestTailRanker(), k=1, unfiltered=True)) == ["pornography"]
        load_facts("mine", ("owl", "IsA", "porn star"))
        assert retrieve_tails(retriever) == ["porn star"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranker": "bm25"}, "`ranker` must be one of paper, graph, hybrid"),
        ({"ranker": LongestTailRanker}, "an instance with a rank method"),
        ({"ranker": object()}, "an instance with a rank method"),
        ({"ranker": LongestTailRanker(), "encoder": "name"}, "`encoder` has no effect"),
    ],
)
def test_invalid_ranker_arguments_are_rejected(load_facts, options, message):
    load_facts("a", ("owl", "HasA", "wing"))
    with pytest.raises(ParameterError, match=message):
        Retriever.open(**options)
