"""Linear models: the estimators that users see, and in the folders what they are made of.

`linear` has the weights and the losses, `pipeline` puts a step before them, and `training` runs
epochs on either.
"""
