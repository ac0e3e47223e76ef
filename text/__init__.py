"""English words: lemmas, parts of speech, stop words and the terms of the content filter."""
