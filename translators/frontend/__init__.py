"""The one C++ frontend of every translator: tokens, preprocessor, syntax tree, scopes, calls and uniformity."""
