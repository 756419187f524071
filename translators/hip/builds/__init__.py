"""Ports the files of build systems."""
