"""A translation told to people and to tools."""
