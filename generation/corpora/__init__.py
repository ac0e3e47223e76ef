"""Reading text corpora and processing them in shards."""
