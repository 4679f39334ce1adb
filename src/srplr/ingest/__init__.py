"""Files, frames and databases as a `Log`."""
