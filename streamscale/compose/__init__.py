"""`Preprocessor`, which gives each column of a whole table to the transformer that suits it."""
