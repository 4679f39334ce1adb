"""The one training loop, the named presets, and the stages of a fit and an update."""
