import json
import random
import re
from collections import Counter

import pytest
from question_checker import QuestionChecker

from sensegraph.generation import Ams, Corpus, FactQuestions, Logic, Masked
from sensegraph.generation.generators.logic_templates import FORMS, format_question
from sensegraph.graph import Graph, Subgraph, load
from sensegraph.graph.relations import define_relation, get_builtin_relations
from sensegraph.storage import NoDataError, SensegraphError
from sensegraph.tasks import Question, read_questions

LOCATIONS = ["city", "country", "village", "island", "valley", "suburb"]
POPULATION_FACTS = [("population", "AtLocation", location) for location in LOCATIONS]
SENTENCE = "The population of the city grew quickly last year."


@pytest.fixture
def create_graph(load_facts):
    graphs = []

    def create_graph(*facts):
        load_facts("facts", *facts, replace=True)
        graphs.append(Graph.open())
        return graphs[-1]

    yield create_graph
    for graph in graphs:
        graph.close()


def make_random_facts(seed, size=30, facts=400):
    rng = random.Random(seed)
    names = [f"z{''.join(rng.choices('bcdfgkmp', k=rng.randint(3, 7)))}{n}" for n in range(size)]
    relations = ["Antonym", "UsedFor", "likes"]
    return sorted({(head, rng.choice(relations), tail) for head, tail in (rng.sample(names, 2) for _ in range(facts))})


def test_ams_masks_and_selects(create_graph, write_file):
    (question,) = Ams(create_graph(*POPULATION_FACTS), write_file("t.txt", SENTENCE))
    assert question.question == "The population of the [QW] grew quickly last year?"
    assert question.evidence == {"fact": ["population", "AtLocation", "city"], "masked": "tail", "sentence": SENTENCE}
    assert len(question.choices) == 5
    QuestionChecker(POPULATION_FACTS).check_ams(question)


@pytest.mark.parametrize(
    ("facts", "text", "reason", "applies_to_literal"),
    [
        ([(h, "IsA", t) for h, _, t in POPULATION_FACTS], SENTENCE, "RelatedTo or IsA", True),
        ([("городок", r, t) for _, r, t in POPULATION_FACTS], SENTENCE, "not English words", True),
        ([("one two three four five", r, t) for _, r, t in POPULATION_FACTS], SENTENCE, "more than four words", True),
        ([("pity", "AtLocation", "city")], SENTENCE, "edit distance under four", True),
        (POPULATION_FACTS[:4], SENTENCE, "fewer than 4 distractors", True),
        (
            POPULATION_FACTS,
            "The population of the ethnicity grew quickly.",
            "hold both concepts of no usable fact",
            True,
        ),
        (
            [("city hall", r, t) for _, r, t in POPULATION_FACTS],
            "The city hall was built last year.",
            "concepts overlap",
            True,
        ),
        (POPULATION_FACTS, "The population of the city watched porn.", "blocked by the content filter", True),
        (
            [("the other", r, t) for _, r, t in POPULATION_FACTS],
            "It is in the other part of the city.",
            "stop-word",
            False,
        ),
        (POPULATION_FACTS, "The population of the city is that of two cities.", "the answer still shows", False),
        (POPULATION_FACTS, "The population of Kansas City grew quickly.", "part of a name", False),
        (
            [*POPULATION_FACTS[:4], ("population", "AtLocation", "big cities")],
            SENTENCE,
            "too few distractors that differ",
            False,
        ),
        ([*POPULATION_FACTS[:5], ("city", "Synonym", "village")], SENTENCE, "too few distractors that differ", False),
    ],
    ids=range(13),
)
def test_empty_output_error_names_the_filter(create_graph, write_file, facts, text, reason, applies_to_literal):
    graph, path = create_graph(*facts), write_file("t.txt", text)
    with pytest.raises(NoDataError, match=reason):
        list(Ams(graph, path))
    if applies_to_literal:
        with pytest.raises(NoDataError, match=reason):
            list(Ams(graph, path, literal=True))
    else:
        assert list(Ams(graph, path, literal=True))


def test_ams_limits_questions_per_fact(create_graph, write_file):
    generator = Ams(create_graph(*POPULATION_FACTS), write_file("t.txt", f"{SENTENCE}\n" * 5), per_fact=2, choices=3)
    assert [len(question.choices) for question in generator] == [3, 3]
    assert generator.dropped["questions: their fact has enough"] == 3


@pytest.mark.parametrize("sampling", ["random", "nearest", "uniform"])
@pytest.mark.parametrize("seed", range(3))
def test_logic_on_random_graphs(create_graph, sampling, seed):
    facts = make_random_facts(seed, size=60, facts=900)
    checker = QuestionChecker(facts)
    items = list(Logic(create_graph(*facts), sampling=sampling, seed=seed, count=420))
    distractor_subsets = Counter()
    for item in items:
        checker.check_logic(item)
        if item.evidence["subsets"] == [2]:
            distractor_subsets.update(
                checker.get_subset(item.evidence, c) for i, c in enumerate(item.choices) if i != item.label
            )
    forms = Counter(tuple(item.evidence["subsets"]) for item in items)
    assert len(forms) == 14 and max(forms.values()) - min(forms.values()) <= 2
    low, high = {"random": (0.6, 1), "nearest": (0, 0), "uniform": (0.15, 0.55)}[sampling]
    assert low <= distractor_subsets[4] / distractor_subsets.total() <= high


def test_each_form_template_is_equivalent_to_its_subsets():
    """Convert each question to a Boolean expression, and evaluate it on the four subsets."""
    path, relations = Subgraph("hot", "Antonym", "cold", "Causes", "frost"), get_builtin_relations()
    for form in FORMS:
        text = format_question(form, path, relations["Antonym"], relations["Causes"])
        for phrase, formula in [
            ("is not an antonym of hot", "(not p)"), ("is an antonym of hot", "p"), ("does not cause frost", "(not q)"),
            ("causes frost", "q"), ("Which of the following ", ""), (", or both", ""), (", or", " or"), ("?", ""),
            ("and also", "and"), ("p or q, but not both", "p != q"), (" but ", " and "),
            ("For which of the following are these both true or both false: it p; it q", "p == q"),
        ]:  # fmt: skip
            text = text.replace(phrase, formula)
        truth = {1: (True, False), 2: (True, True), 3: (False, True), 4: (False, False)}
        assert tuple(n for n, (p, q) in truth.items() if eval(text, {"p": p, "q": q})) == form
    assert len(FORMS) == 14


def test_logic_templates_support_custom_relations():
    path = Subgraph("aspirin", "treats", "pain", "odd", "{x}")
    text = format_question((4,), path, define_relation("treats"), define_relation("odd", "with {tail} comes {head}"))
    assert (
        text
        == 'Which of the following is not something that aspirin treats and also does not fit "with {x} comes ___"?'
    )


def test_variants_of_true_answers_are_never_distractors(create_graph):
    uncertain_names = ["cities", "big city", "metropolis", "capital", "harbour", "settlement", "region"]
    graph = create_graph(
        ("bus", "AtLocation", "city"), ("city", "UsedFor", "living"), ("metropolis", "Synonym", "city"),
        ("city", "IsA", "settlement"), ("settlement", "AtLocation", "region"),
        ("capital", "IsA", "city"), ("bus", "RelatedTo", "harbour"),
        *((name, "HasA", "colour") for name in [*uncertain_names, "kettle", "violin", "forest"]),
    )  # fmt: skip
    path = Subgraph("bus", "AtLocation", "city", "UsedFor", "living")
    questions = [Logic(graph, seed=seed).question(path, (2,)) for seed in range(40)]
    assert {choice for question in questions if question for choice in question.choices} == {
        "city",
        "kettle",
        "violin",
        "forest",
        "colour",
    }


def test_qa_distractors_are_not_also_true(create_graph):
    facts = [("sharp knife", "UsedFor", "cutting"), ("sharp knife", "UsedFor", "spreading"), ("old knives", "UsedFor", "carving"),
             ("saw", "UsedFor", "cutting wood"), ("pen", "UsedFor", "writing"), ("bed", "UsedFor", "sleeping"),
             ("paint", "UsedFor", "painting"),
             ("cutting", "MannerOf", "dividing"), ("wall", "UsedFor", "dividing")]  # fmt: skip
    graph = create_graph(*facts)
    for seed in range(5):
        generator = FactQuestions(graph, seed=seed, choices=4)
        question = next(q for q in generator if q.evidence["fact"] == list(facts[0]))
        assert question.question == 'What is "sharp knife" used for?'
        assert set(question.choices) == {"cutting", "writing", "sleeping", "painting"}
    list(generator)
    assert generator.dropped["questions: the answer shares a word with the head"] == 1


EVENTS = (
    "PersonX thanks PersonY\txWant\tto hug PersonY\nPersonX washes PersonX's car\txWant\tto drive\n"
    "PersonX cooks ___\txWant\tto eat\nPersonX takes a nap\txWant\tto stretch\nPersonX runs\txWant\tto drink\n"
)


def test_atomic_choices_mention_only_persons_in_the_event(home, write_file):
    load("atomic", write_file("events.tsv", EVENTS))
    with Graph.open() as graph:
        items = {item.evidence["fact"][2]: item for item in FactQuestions(graph, choices=3)}
    name = items["to drive"].context.split()[0]
    assert (items["to drive"].context, items["to drive"].question) == (
        f"{name} washes their car.",
        f"What will {name} want to do next?",
    )
    assert set(items["to drive"].choices) == {"to drive", "to stretch", "to drink"}
    thanks = items["to hug PersonY"]
    first, _, second = thanks.context.rstrip(".").split()
    assert first != second
    assert thanks.choices[thanks.label] == f"to hug {second}"


def test_switched_distractors_come_from_contrasting_relations_of_the_event(home, write_file):
    needs = ["to find a bucket", "to drive home"]  # the second shares a word with the answer, so it may be correct
    load("atomic", write_file("events.tsv", EVENTS + "".join(f"PersonX washes PersonX's car\txNeed\t{need}\n" for need in needs)))  # fmt: skip
    with Graph.open() as graph:
        for seed in range(5):
            items = {item.evidence["fact"][2]: item for item in FactQuestions(graph, switched=True, seed=seed)}
            assert set(items["to drive"].choices) - {"to stretch", "to drink"} == {"to drive", "to find a bucket"}
            assert "to stretch" not in items  # that event has no contrasting fact


def test_corpus_spans_names_and_blanks(home, write_file):
    load("atomic", write_file("events.tsv", EVENTS))
    with Graph.open() as graph:
        items = list(Corpus(graph, fill_blanks=lambda texts: [["rice"] for _ in texts]))
        assert len(list(Corpus(graph))) == len(items) - 1 == 4
    spans = {
        item.evidence["fact"][2]: (item.text, item.text[slice(*item.head_span)], item.text[slice(*item.tail_span)])
        for item in items
    }
    name = spans["to eat"][0].split()[0]
    assert spans["to eat"] == (f"{name} cooks rice. As a result, {name} wants to eat.", f"{name} cooks rice", "to eat")
    assert re.fullmatch(r"(\w+) thanks (?!\1\.)(\w+)\. As a result, \1 wants to hug \2\.", spans["to hug PersonY"][0])


def test_corpus_inserts_a_missing_infinitive_marker(load_facts):
    load_facts("facts", ("dog", "Desires", "eat"), ("cat", "Desires", "milk"))
    with Graph.open() as graph:
        assert {item.text for item in Corpus(graph)} == {"dog wants to eat.", "cat wants milk."}


def test_corpus_of_retrieved_facts_with_a_reversed_template(load_facts, write_file):
    relations = write_file("r.csv", "relation,template\neats,{tail} feeds the {head}\n")
    load_facts("facts", ("cow", "eats", "grass"), ("owl", "eats", "mouse"), relations=relations)
    with Graph.open() as graph:
        (item,) = Corpus(graph, [Question(question="Two cows"), Question(question="Green grass")])
    assert (item.text, item.head_span, item.tail_span) == ("grass feeds the cow.", (16, 19), (0, 5))


def test_exclude_removes_matching_facts_and_events_without_reading_labels(load_facts, write_file):
    load_facts("facts", *POPULATION_FACTS, ("small towns", "HasA", "populations"), ("city", "HasA", "island"))
    load("atomic", write_file("events.tsv", EVENTS))
    row = {
        "context": "Kai took a long nap.",
        "question": "Where is a population?",
        "choices": ["the city", "small town"],
        "label": "bad",
    }
    with Graph.open() as graph:
        generator = Corpus(graph, exclude=write_file("dev.jsonl", json.dumps(row)))
        removed_facts = {tuple(i.evidence["fact"]) for i in Corpus(graph)} - {
            tuple(i.evidence["fact"]) for i in generator
        }
    assert removed_facts == {
        POPULATION_FACTS[0],
        ("small towns", "HasA", "populations"),
        ("PersonX takes a nap", "xWant", "to stretch"),
    }
    assert generator.dropped["facts: join an excluded question to a choice"] == 2
    with pytest.raises(SensegraphError, match="has no choices"):
        Masked([], exclude=write_file("odd.csv", "question\nWhere?\n"))


def test_masked_replaces_the_second_occurrence(write_file):
    text = "The dog chased the cat until the dog was tired. The ice cream sat on the ice in a bowl. Nothing repeats in this line."
    generator = Masked(write_file("t.txt", text))
    (question,) = generator
    assert question.question == "The dog chased the cat until the [MASK] was tired."
    assert (sorted(question.choices), question.choices[question.label]) == (["cat", "dog"], "dog")
    assert generator.dropped == {"sentences: no noun comes twice": 2}


@pytest.mark.parametrize("kind", [Logic, FactQuestions, Corpus])
def test_validation_and_training_splits_share_no_fact(create_graph, kind):
    facts = make_random_facts(0, size=60, facts=900)
    checker, pairs_by_split = QuestionChecker(facts), {False: set(), True: set()}
    for item, is_validation in kind(create_graph(*facts), validation=0.4, count=600).iter_with_split():
        if kind is Logic:
            a, r1, b, r2, c = (item.evidence[key] for key in ("a", "r1", "b", "r2", "c"))
            stated_facts = [
                fact for x in (b, *item.choices) for fact in ((a, r1, x), (x, r2, c)) if checker.is_true(*fact)
            ]
        else:
            stated_facts = [item.evidence["fact"]]
        pairs_by_split[is_validation].update(frozenset(fact[::2]) for fact in stated_facts)
    assert min(map(len, pairs_by_split.values())) > 50
    assert pairs_by_split[True].isdisjoint(pairs_by_split[False])


def test_splits_share_no_sentence_or_inflected_fact(create_graph, write_file):
    graph = create_graph(
        *POPULATION_FACTS, *((f"{head}s", relation, tail) for head, relation, tail in POPULATION_FACTS)
    )
    text = write_file(
        "t.txt",
        "\n".join(
            f"The {p} of the {a} left for the {b}."
            for p in ("population", "populations")
            for a in LOCATIONS
            for b in LOCATIONS
        ),
    )
    splits = {}
    for item, is_validation in Ams(graph, text, validation=0.5, choices=2, per_fact=99).iter_with_split():
        for key in (item.evidence["sentence"], item.evidence["fact"][2]):
            assert splits.setdefault(key, is_validation) == is_validation
    assert set(splits.values()) == {True, False}


def test_output_is_deterministic_for_a_seed(create_graph, run_cli, tmp_path):
    graph = create_graph(*make_random_facts(1))
    generator = Logic(graph, seed=1, count=30)
    assert list(generator) == list(generator) != list(Logic(graph, seed=2, count=30))
    result = run_cli("generate", "logic", "--seed", 1, "--count", 30, "--output", tmp_path / "out.jsonl", "--json")
    assert json.loads(result.out)["written"] == 30
    assert list(read_questions(tmp_path / "out.jsonl")) == list(generator)


@pytest.mark.parametrize("kind", ["ams", "logic", "qa", "corpus", "masked"])
def test_the_output_loads_with_datasets(load_facts, write_file, run_cli, tmp_path, kind):
    import datasets

    load_facts("facts", *POPULATION_FACTS, *make_random_facts(2))
    text = write_file("t.txt", f"{SENTENCE}\nThe dog chased the cat until the dog was tired.")
    options = ["--text", text] if kind in ("ams", "masked") else []
    result = run_cli("generate", kind, "--output", tmp_path / "out.jsonl.gz", "--count", 20, "--json", *options)
    loaded = datasets.load_dataset("json", data_files=str(tmp_path / "out.jsonl.gz"), cache_dir=tmp_path / "cache")
    assert len(loaded["train"]) == json.loads(result.out)["written"] > 0
    assert "evidence" in loaded["train"].column_names


def test_a_failed_run_preserves_the_existing_output_and_the_input(load_facts, write_file, run_cli, tmp_path):
    load_facts("facts", *POPULATION_FACTS)
    text, output = write_file("t.txt", "There is nothing of use in this sentence."), write_file("out.jsonl", "old")
    assert run_cli("generate", "ams", "--text", text, "--output", output).code == 2
    assert "also an input" in run_cli("generate", "ams", "--text", text, "--output", text).err
    assert output.read_text() == "old"
    assert not list(tmp_path.glob(".*"))
