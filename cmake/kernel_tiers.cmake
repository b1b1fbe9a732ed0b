# The CPU kernels are compiled once for each instruction set.
