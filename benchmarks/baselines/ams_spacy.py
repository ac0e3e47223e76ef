"""Run `generate ams` with spaCy's tokenizer and PhraseMatcher for concept matching; the rest is unchanged."""

import gc
import sys

from sensegraph.commands import GC_THRESHOLD
from sensegraph.generation import Ams
from sensegraph.generation.corpora.alignment import Aligner
from sensegraph.graph import Graph


class PhraseMatcherAligner(Aligner):
    """An aligner that finds concepts with spaCy's PhraseMatcher."""

    pipeline: tuple = ()

    def build_pipeline(self) -> tuple:
        """Return a blank English pipeline and a matcher for all concept names."""
        import spacy
        from spacy.matcher import PhraseMatcher

        nlp = spacy.blank("en")
        matcher = PhraseMatcher(nlp.vocab, attr="LOWER")
        names = [*self._words, *(phrase for phrases in self._phrases.values() for phrase in phrases)]
        for name, pattern in zip(names, nlp.tokenizer.pipe(names), strict=True):
            matcher.add(name, [pattern])
        return nlp, matcher

    def find_concepts(self, sentence: str, words: list[str]) -> set[str]:
        """Return the concepts in `sentence`; `words` is unused, because spaCy tokenizes the sentence itself."""
        nlp, matcher = self.pipeline = self.pipeline or self.build_pipeline()  # once per worker
        return {nlp.vocab.strings[match_id] for match_id, _, _ in matcher(nlp.make_doc(sentence))}


home, text, output = sys.argv[1:]
gc.set_threshold(GC_THRESHOLD)
Ams.aligner_class = PhraseMatcherAligner
with Graph.open(home) as graph:
    print(Ams(graph, text).write(output), file=sys.stderr)
