"""The embedded engine, LadybugDB."""
