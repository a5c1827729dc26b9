"""Scalers that scikit-learn or river has fitted, as streamscale's."""
