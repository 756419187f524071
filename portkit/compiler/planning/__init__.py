"""Chooses tile sizes, matrix instructions and layouts, and rewrites the grids whose tiles do not fit."""
