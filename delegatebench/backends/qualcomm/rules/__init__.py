"""The refusals that the plugin makes before it asks the SDK. Importing a module declares its rules."""

from . import layers, parameters, tensors  # noqa: F401
