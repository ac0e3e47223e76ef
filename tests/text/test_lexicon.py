from textblob.en import lexicon as textblob_lexicon

from sensegraph.text.lexicon import get_lemma, load_pos_tags
from sensegraph.text.words import get_content_stems, get_stem


def test_tags_read_from_the_file_equal_those_of_textblob():
    assert load_pos_tags() == dict(textblob_lexicon.items())


def test_a_stem_merges_a_noun_and_a_verb_but_a_lemma_does_not():
    assert (get_lemma("painting"), get_stem("painting")) == ("painting", "paint")


def test_content_stems_keep_stop_words_only_if_there_are_no_others():
    assert get_content_stems("The owls!") == ("owl",)
    assert get_content_stems("of the") == ("of", "the")
