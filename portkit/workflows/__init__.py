"""CI workflows made from a project's profiles, and the table that merges their results."""
