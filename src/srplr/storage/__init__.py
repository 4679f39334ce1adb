"""The model folder and training checkpoints."""
