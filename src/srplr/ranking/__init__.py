"""Scores to lists: top-k, filters, steering, reasons and confidence."""
