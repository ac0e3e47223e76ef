"""MaskedWiki (Kocijan et al. 2019): a repeated noun is masked, and the sentence's other nouns are distractors."""

import random
import re
from collections import Counter
from collections.abc import Generator as Stream
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...storage import Home
from ...storage.files import StrPath, to_path_list
from ...tasks import BLANK, Question
from ...text.content_text import TextFilter
from ...text.lexicon import get_pos_tag, load_pos_tags
from ...text.words import get_stem, is_stop_word
from ..config import MaskedConfig
from ..corpora.documents import Shard, iter_sentences, list_text_files, read_shards
from ..corpora.sharding import WorkerPool
from .base import Generator, build_question, validate_choice_count

_TOKEN = re.compile(r"\w+(?:[-.]\w+)*|[^\w\s]")
_NAME_PART_TAG = "NN-NAME"  # as in "Solid South"
_PRE_VERB_TAGS = ("TO", "MD", "PRP", "WDT", "WP", "RB")


class Masked(Generator[Question, MaskedConfig]):
    """Generates questions by masking the second occurrence of a noun in a sentence. It does not use the graph.

    Args:
        text: Text files, archives or directories.
        home: The home directory, where the benchmarks that `exclude` names are cached.
        **options: The other fields of `MaskedConfig`: `choices`, `encoding`, `workers`, `cluster` and those of
            `GeneratorConfig`.

    Raises:
        ParameterError: An option is out of range.
        InputError: An input file is missing or cannot be read.
    """

    def __init__(
        self, text: StrPath | Sequence[StrPath], *, home: StrPath | Home | None = None, **options: Any
    ) -> None:
        super().__init__(Home(home), MaskedConfig(text=text, **options))
        self._files = list_text_files(to_path_list(text))
        self._input_paths += self._files
        self._distractor_count = validate_choice_count(self.config.choices) - 1
        self._worker_pool = WorkerPool(self.config.workers, self.config.cluster)

    def _generate(self, rng: random.Random) -> Stream[tuple[Question, bool]]:
        finder = _RepeatFinder(self._text_filter, self._distractor_count)
        shards = read_shards(self._files, self.config.encoding)
        for matches, dropped in self._worker_pool.map(finder, shards, self._checkpoint_directory):
            self.dropped.update(dropped)
            for sentence, start, answer, candidates in matches:
                if self._decontamination_filter and self._decontamination_filter.matches_sentence(sentence):
                    self.dropped["sentences: close to an excluded question"] += 1
                    continue
                text = sentence[:start] + BLANK + sentence[start + len(answer) :]
                distractors = rng.sample(candidates, self._distractor_count)
                yield (
                    build_question(rng, "masked", text, answer, distractors, {"sentence": sentence}),
                    self._is_in_validation_split(sentence),
                )


class _Noun(NamedTuple):
    text: str
    tag: str
    start: int
    follows_article: bool


class _RepeatFinder:
    """A shard job that finds the sentences with a repeated noun and at least `distractor_count` other candidates."""

    def __init__(self, text_filter: TextFilter, distractor_count: int) -> None:
        self._text_filter, self._distractor_count = text_filter, distractor_count
        self.fingerprint = repr(("masked 1", text_filter.fingerprint, distractor_count))

    def __call__(self, shard: Shard) -> tuple[list[tuple[str, int, str, list[str]]], Counter[str]]:
        dropped: Counter[str] = Counter()
        matches = []
        for sentence in iter_sentences(shard, dropped, clean_only=True):
            result = self._find_repeated_noun(sentence)
            if isinstance(result, str):
                dropped[f"sentences: {result}"] += 1
            else:
                matches.append((sentence, *result))
        return matches, dropped

    def _find_repeated_noun(self, sentence: str) -> tuple[int, str, list[str]] | str:
        """Return the offset, text and distractors of the first repeated noun in `sentence`, or a drop reason."""
        words = _TOKEN.findall(sentence.lower())
        repeated = {word for word, count in Counter(words).items() if count == 2 and not is_stop_word(word)}
        nouns = list(_iter_nouns(sentence)) if repeated else []
        reason = "no noun comes twice"
        for index, noun in enumerate(nouns):
            word = noun.text.lower()
            if word not in repeated or all(earlier.text.lower() != word for earlier in nouns[:index]):
                continue
            # Like a pronoun's antecedents, candidates precede the mask and agree with it in tag and article.
            candidates = {
                other.text: None
                for other in nouns[:index]
                if other.tag == noun.tag
                and get_stem(other.text.lower()) != get_stem(word)
                and not (noun.follows_article and (other.text[0] in "aeiouAEIOU") != (word[0] in "aeiou"))
            }
            if len(candidates) >= self._distractor_count:
                return self._text_filter.find_block_reason(sentence) or (noun.start, noun.text, list(candidates))
            reason = "too few other nouns that could stand in the repeated one's place"
        return reason


def _iter_nouns(sentence: str) -> Iterator[_Noun]:
    """Yield the nouns of `sentence` that are not part of a compound, such as "ice cream" or "New York"."""
    tokens = list(_TOKEN.finditer(sentence))
    tags = ["", *(_tag_token(token[0], is_first_token=index == 0) for index, token in enumerate(tokens)), ""]
    for index, token in enumerate(tokens):
        previous_tag, tag, next_tag = tags[index : index + 3]
        is_in_compound = next_tag.startswith("NN") or previous_tag.startswith("NN")
        is_word = token[0].isalpha() and len(token[0]) > 2 and not is_stop_word(token[0].lower())
        if tag in ("NN", "NNS", "NNP") and is_word and not is_in_compound:
            previous_word = tokens[index - 1][0].lower() if index else ""
            if tag == "NNP" or previous_tag not in _PRE_VERB_TAGS:
                text = token[0] if tag == "NNP" else token[0].lower()
                yield _Noun(text, tag, token.start(), previous_word in ("a", "an"))


def _tag_token(token: str, *, is_first_token: bool) -> str:
    lexicon_tag = get_pos_tag(token.lower())
    if token[0].isupper() and not (is_first_token and lexicon_tag):
        return _NAME_PART_TAG if lexicon_tag or load_pos_tags().get(token) == "JJ" else "NNP"
    return lexicon_tag or ("NN" if token.isalpha() else "")
