"""How good a model's predictions are, measured in one pass and in bounded memory."""
