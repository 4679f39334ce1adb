"""The networks and their training: all of PyTorch's learning on events."""
