"""Loading Hugging Face models, tokenization and kernel choices."""
