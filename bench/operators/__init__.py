"""The peers of the operators beyond GEMM, and of a whole model. bench/README.md defines them."""
