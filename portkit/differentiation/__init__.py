"""Derives a spec's backward as another spec. docs/contributing/gradients.md describes the steps."""
