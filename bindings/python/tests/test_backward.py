"""A kernel that is loaded with a backward kernel."""

import pickle

import pytest
import torch

import tilec

SOURCE = """
kernel power(x: f32[N], gain: f32[N], shift: f32[N], a: f32) -> (y: f32[N], z: f32[N], unrouted: f32[N]) {
    grid n in N { y[n] = a * gain[n] * x[n] * x[n] + shift[n]; z[n] = 3 * x[n]; unrouted[n] = x[n] }
}
kernel back(x: f32[N], gain: f32[N], a: f32, dy: f32[N], dz: f32[N]) -> (dx: f32[N], dgain: f32[N]) {
    grid n in N { dx[n] = 2 * a * gain[n] * x[n] * dy[n] + 3 * dz[n]; dgain[n] = a * x[n] * x[n] * dy[n] }
}
kernel zeros(dy: f32[N]) -> (dx: f32[N]) { grid n in N { dx[n] = 0 * dy[n] } }
kernel stray_input(w: f32[N]) -> (dx: f32[N]) { grid n in N { dx[n] = w[n] } }
kernel stray_output(dy: f32[N]) -> (dw: f32[N]) { grid n in N { dw[n] = dy[n] } }
kernel no_gradient(x: f32[N]) -> (dx: f32[N]) { grid n in N { dx[n] = x[n] } }
kernel in_place(inout dy: f32[N]) { grid n in N { dy[n] = 2 * dy[n] } }
"""


def load(backward="back"):
    options = {"source": SOURCE, "device": "interp"}
    return tilec.load(
        "k.tile", kernel="power", backward=tilec.load("k.tile", kernel=backward, **options), **options
    )


def inputs(where):
    x, gain = (torch.randint(1, 5, (6,)).float().to(where).requires_grad_() for _ in range(2))
    return x, gain, torch.ones(6, device=where)


@pytest.fixture(params=["eager", "compiled", "pickled"])
def prepare(request):
    def prepared(loss):
        power = pickle.loads(pickle.dumps(load())) if request.param == "pickled" else load()

        def function(*args):
            return loss(*power(*args, 0.5))

        return (
            torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
            if request.param == "compiled"
            else function
        )

    return prepared


@pytest.mark.parametrize(
    "loss", [lambda y, z, _: (y * z).sum(), lambda y, z, _: y.sum()], ids=["both", "one"]
)
def test_gradients_are_pytorchs(where, prepare, loss):
    x, gain, shift = inputs(where)
    got = torch.autograd.grad(prepare(loss)(x, gain, shift), (x, gain))
    expected = torch.autograd.grad(loss(0.5 * gain * x * x + shift, 3 * x, x), (x, gain))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_a_gradient_that_the_backward_kernel_lacks_is_an_error(where, prepare):
    x, gain, shift = inputs(where)
    loss = prepare(lambda y, z, unrouted: unrouted.sum())(x, gain, shift)
    with pytest.raises(tilec.Error, match="no gradient through unrouted"):
        loss.backward()
    loss = prepare(lambda y, z, _: y.sum())(x, gain, shift.requires_grad_())
    with pytest.raises(tilec.Error, match="no gradient for shift"):
        loss.backward()


def test_compiled_code_tells_backward_kernels_apart():
    compiled = torch.compile(
        lambda power, x, one: power(x, one, one, 1.0)[0], backend="aot_eager", fullgraph=True
    )
    for backward, slope in (("back", 6), ("zeros", 0)):
        x = torch.tensor([3.0], requires_grad=True)
        compiled(load(backward), x, torch.ones(1)).backward()
        assert x.grad.item() == slope


def test_a_second_derivative_and_a_given_output_are_errors():
    x, gain, shift = inputs("cpu")
    (dx,) = torch.autograd.grad(load()(x, gain, shift, 1.0)[0].sum(), x, create_graph=True)
    with pytest.raises(tilec.Error, match="back has no gradient"):
        dx.sum().backward()
    with pytest.raises(tilec.Error, match="the output y was given"):
        load()(x, gain, shift, 1.0, y=torch.empty(6))


@pytest.mark.parametrize(
    "backward, message",
    [
        ("stray_input", "its input w is neither"),
        ("stray_output", "its output dw is not"),
        ("no_gradient", "takes no output's gradient"),
        ("in_place", "overwrites its input dy"),
    ],
)
def test_a_backward_kernel_that_does_not_fit(backward, message):
    with pytest.raises(tilec.Error, match=message):
        load(backward)
