"""The scalers of numbers. Each has a file with its class, and its formula or its step."""
