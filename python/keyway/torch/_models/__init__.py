"""The backend of `torch.compile` that runs a model on a Keyway device."""
