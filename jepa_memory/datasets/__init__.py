"""Labelled data: its format, its sources and its splits."""
