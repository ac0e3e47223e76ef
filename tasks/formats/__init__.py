"""The file layouts of tasks."""
