"""The reports of ingest, prune, diff, history and check."""
