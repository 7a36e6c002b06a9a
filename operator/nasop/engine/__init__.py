"""One run of a search. docs/architecture.md lists these packages in their import order."""
