"""`init-matrix`: a first matrix for a model, from its tests and its SQL."""
