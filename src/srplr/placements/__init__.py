"""Requests in the caller's own ids, and the lists that answer them."""
