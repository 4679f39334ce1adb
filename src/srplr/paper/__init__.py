"""The experiments of the SR-PLR paper."""
