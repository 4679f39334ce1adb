"""Evaluation, comparison and reproduction, with their records and reports."""
