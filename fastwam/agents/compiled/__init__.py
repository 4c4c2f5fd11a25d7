"""`FastSAC`'s update for a CPU, compiled by Numba. `agents/update.py` is its definition.

Inside the kernels, a batch is a matrix with a row for each feature and a column for each sample.
A vector register then holds one feature of 16 samples, so the code for one sample serves them all,
whatever the layers' widths.
"""
