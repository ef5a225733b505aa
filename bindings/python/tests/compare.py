"""How the layers' tests compare a result with a reference in float64."""

import torch


def assert_close(got, expected, roundings=1):
    """One rounding is off by at most eps / 2. In norm, a result may be off by eps for each that it has been through."""
    assert got.shape == expected.shape
    error = (
        got.detach().cpu().double() - expected.detach().cpu().double()
    ).norm() / expected.detach().double().norm().item()
    assert error <= roundings * torch.finfo(got.dtype).eps


def normal(*shape, device="cpu", dtype=torch.bfloat16):
    """The same values on every device."""
    return torch.randn(shape).to(device, dtype)


def exact(tensor):
    return tensor.detach().cpu().double()
