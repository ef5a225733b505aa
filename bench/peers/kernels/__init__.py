"""The Triton peers, each with the configurations that it is tuned over.

Kernels annotate only their constants, since Triton reads annotations and would compile other code.
"""
