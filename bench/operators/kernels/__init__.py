"""The peers' Triton kernels."""
