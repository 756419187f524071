"""The C++ of a translation unit: expanded, indexed and parsed."""
