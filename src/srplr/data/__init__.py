"""Events, the catalogue and splits, as arrays."""
