"""Times cuBLAS, PyTorch and Triton on a suite of cases. bench/README.md defines the method."""
