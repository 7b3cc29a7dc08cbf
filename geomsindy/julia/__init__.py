"""The functions of SparseIdentification.jl, on the code that `identify` uses."""
