"""tilec.h, through ctypes."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
import numbers
import os
import struct
import warnings
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._backward import Backward

ABI = 1
TENSOR, INTEGER, REAL, PRESHUFFLED, GROUP = range(5)
NOT_READY = "the launch is not ready"
SIGNAL_DELAY_MS = 50


class Error(Exception):
    """A mistake in a kernel or its arguments, or a failure of the compiler or the device."""


class PerformanceWarning(UserWarning):
    """One of the compiler's warnings."""


class Form(NamedTuple):
    """A tensor as the library sees it. Strides count elements, and None is row-major."""

    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    address: int = 0


Value = Form | int | float
Arguments = Mapping[str, Value] | Sequence[Mapping[str, Value]]  # of a launch, or of each of its groups


class Plan(NamedTuple):
    """What a call would run."""

    variant: str  # spells out the configuration
    schedule: str  # the declared schedule that it follows, if any
    tuned: bool  # it is a winner that tuning stored
    workspace: int  # the bytes of scratch memory that it needs


class _Arg(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("kind", c_int),
        ("value", c_uint64),
        ("type", c_char_p),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    ]


_Warn = ctypes.CFUNCTYPE(None, c_char_p)


class _Options(ctypes.Structure):
    _fields_ = [
        ("source", c_char_p),
        ("kernel", c_char_p),
        ("schedule", c_char_p),
        ("set", POINTER(c_char_p)),
        ("warn", _Warn),
    ]


_warn = _Warn(
    lambda message: warnings.warn(message.decode(errors="replace"), PerformanceWarning, stacklevel=1)
)


def library() -> ctypes.CDLL:
    if _forked():
        raise Error("tilec was in use when this process was forked; start processes with the spawn method")
    return _open_library()[0]


def _forked() -> bool:
    """The child of a fork lacks the library's threads, and a call would wait for them for ever."""
    return _open_library()[1] != os.getpid()


@functools.cache
def _open_library() -> tuple[ctypes.CDLL, int]:
    """Loads libtilec on first use, so that a process may still fork after importing this."""
    path = os.environ.get("TILEC_LIBRARY") or Path(__file__).with_name("libtilec.so")
    try:
        lib = ctypes.CDLL(os.fspath(path))
    except OSError as error:
        raise Error(f"{error}; build it with 'make bindings', or set TILEC_LIBRARY to its path") from None
    if lib.tilec_abi() != ABI:
        raise Error(f"{path} has ABI {lib.tilec_abi()}, and this package needs {ABI}")
    call = [c_uint64, c_uint64, c_void_p, c_size_t]
    prototypes: dict[str, list[Any]] = {
        "open": [c_char_p, c_void_p],
        "load": [c_char_p, c_void_p, c_void_p],
        "save": [c_uint64, c_void_p],
        "restore": [c_char_p, _Warn, c_void_p],
        "describe": [*call, c_void_p],
        "plan": [*call, c_void_p],
        "explain": [*call, c_void_p],
        "candidates": [*call, c_void_p, c_void_p],
        "store": [c_uint64, c_double],
        "bind": [*call, c_void_p, c_size_t, c_void_p],
        "launch_bound": [c_uint64, c_void_p],
        "start_run": [*call, c_void_p],
        "prepare": [*call, c_void_p],
        "try_launch_shapes": [c_uint64, c_void_p, c_char_p, c_void_p],
        "start_precompile": [*call, c_char_p, c_void_p, c_size_t, c_void_p],
        "start_compile": [c_uint64, c_char_p, c_void_p],
        "wait": [c_uint64, c_int, c_void_p],
        "open_checkpoint": [c_char_p, c_void_p],
        "describe_checkpoint": [c_uint64, c_void_p],
        "read_tensor": [c_uint64, c_char_p, c_void_p],
        "read_layer": [c_uint64, c_char_p, c_void_p, c_void_p],
        "read_experts": [c_uint64, c_char_p, c_char_p, c_int, c_char_p, c_char_p, c_char_p, c_void_p],
        "describe_arrays": [c_uint64, c_void_p],
        "copy_array": [c_uint64, c_char_p, c_void_p, c_size_t],
        "release": [c_uint64],
        "free": [c_void_p],
    }
    for name, types in prototypes.items():
        function = getattr(lib, "tilec_" + name, None)
        if function is None:
            raise Error(f"{path} is older than this package: it has no tilec_{name}")
        function.argtypes, function.restype = types, c_void_p
    return lib, os.getpid()


def _take(text: int) -> str:
    taken = ctypes.string_at(text).decode(errors="replace")
    library().tilec_free(text)
    return taken


def check(message: int | None) -> None:
    if message:
        raise Error(_take(message))


def create(function: Any, *args: object) -> int:
    handle = c_uint64()
    check(function(*args, byref(handle)))
    return handle.value


def fetch(function: Any, *args: object) -> str:
    text = c_void_p()
    check(function(*args, byref(text)))
    return _take(text.value or 0)


def release(handle: int) -> None:
    if not _forked():
        library().tilec_release(handle)


def owned(handle: int, owner: object) -> int:
    weakref.finalize(owner, release, handle)
    return handle


def _finish(start: Any, *args: object) -> int:
    """Runs a job. Python handles signals only between calls, so the wait is many short ones."""
    job, result = c_uint64(), c_int64(-1)
    try:
        check(start(*args, byref(job)))
        while result.value < 0:
            check(library().tilec_wait(job, SIGNAL_DELAY_MS, byref(result)))
        return result.value
    finally:
        if job.value:
            release(job.value)


def check_only_unready(failure: int) -> None:
    """Raises the failure of a launch, unless it only lacks its code or its workspace."""
    message = _take(failure)
    if message != NOT_READY:
        raise Error(message)


def encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogateescape")


@functools.cache
def open_device(name: str | None) -> int:
    return create(library().tilec_open, encode(name))


def number(name: str, value: object) -> int | float:
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise Error(f"argument {name} is {value}, which does not fit in 64 bits")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise Error(f"argument {name} is a {type(value).__name__}; arguments are tensors and numbers")


def _arg(name: str, value: Value, preshuffled: bool) -> _Arg:
    if isinstance(value, int):
        return _Arg(name.encode(), INTEGER, value)
    if isinstance(value, float):
        return _Arg(name.encode(), REAL, *struct.unpack("Q", struct.pack("d", value)))
    vector = c_int64 * len(value.shape)
    strides = None if value.strides is None else vector(*value.strides)
    return _Arg(
        name.encode(),
        PRESHUFFLED if preshuffled else TENSOR,
        value.address,
        value.type.encode(),
        len(value.shape),
        vector(*value.shape),
        strides,
    )


class LoadedKernel:
    """A kernel's handle, with what is known of it before any call."""

    # A pickle from an older tilec has neither.
    preshuffled: tuple[str, ...] = ()
    backward: Backward | None = None

    def __init__(
        self,
        name: str,
        source: str | None,
        kernel: str | None,
        schedule: str | None,
        settings: list[str],
        host_device: str | None,
        preshuffled: tuple[str, ...],
        backward: Backward | None,
    ) -> None:
        words = (c_char_p * (len(settings) + 1))(*map(encode, settings))
        options = _Options(encode(source), encode(kernel), encode(schedule), words, _warn)
        self.host_device, self.preshuffled, self.backward = host_device, preshuffled, backward
        self._adopt(create(library().tilec_load, encode(name), byref(options)))
        for argument in preshuffled:
            if argument not in self.inputs:
                raise Error(f"{argument!r} cannot be preshuffled: it is not an input of {self.signature}")
        if backward is not None:
            backward.check(self)

    def _adopt(self, handle: int) -> None:
        self._handle = owned(handle, self)
        self._saved = fetch(library().tilec_save, handle)
        declared = self.describe(0, {})
        self.name: str = declared["kernel"]
        self.signature: str = declared["signature"]
        self.inputs: tuple[str, ...] = tuple(a["name"] for a in declared["arguments"] if a["read"])
        self.outputs: tuple[str, ...] = tuple(a["name"] for a in declared["arguments"] if not a["read"])
        self.written = frozenset(a["name"] for a in declared["arguments"] if a["written"])
        # The device is part of it because it decides what the type f8 means.
        identity = (self._saved, self.signature, self._host_name(), self.preshuffled)
        derivative = self.backward.kernel.digest if self.backward else None
        self.digest: str = hashlib.sha256(repr((identity, derivative)).encode()).hexdigest()

    def _host_name(self) -> str | None:
        return self.host_device or os.environ.get("TILEC_DEVICE")

    def open_host_device(self) -> int:
        """Returns the device that runs tensors in host memory."""
        return open_device(self._host_name())

    def __getstate__(self) -> dict[str, Any]:
        """In another process the handle would name another kernel."""
        return {**vars(self), "_handle": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_saved" not in state:
            raise Error("an older tilec pickled this kernel without its source; make it anew with tilec.load")
        vars(self).update(state)
        # After a fork the error waits for a call: a pool hangs if its worker fails to unpickle a task.
        if not _forked():
            self._adopt(create(library().tilec_restore, encode(self._saved), _warn))

    def by_name(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        if len(inputs) > len(self.inputs):
            raise Error(
                f"{len(inputs)} inputs were given to {self.signature}; give outputs and sizes by name"
            )
        args = dict(zip(self.inputs, inputs, strict=False))
        for name, value in named.items():
            if name in args:
                raise Error(f"argument {name} is given twice")
            args[name] = value
        return {name: value for name, value in args.items() if value is not None}

    def result(self, args: Mapping[str, Any]) -> Any:
        return one_or_many([args[name] for name in self.outputs])

    def _call(self, device: int, args: Arguments) -> tuple[object, ...]:
        def listed(group: Mapping[str, Value]) -> list[_Arg]:
            return [_arg(name, value, name in self.preshuffled) for name, value in group.items()]

        if isinstance(args, Mapping):
            flat = listed(args)
        else:
            flat = [arg for group in args for arg in (_Arg(kind=GROUP), *listed(group))]
        return self._handle, device, (_Arg * len(flat))(*flat), len(flat)

    def describe(self, device: int, args: Mapping[str, Value]) -> Any:
        return json.loads(fetch(library().tilec_describe, *self._call(device, args)))

    def plan(self, device: int, args: Arguments) -> Plan:
        return Plan(**json.loads(fetch(library().tilec_plan, *self._call(device, args))))

    def explain(self, device: int, args: Mapping[str, Value]) -> str:
        return fetch(library().tilec_explain, *self._call(device, args))

    def candidates(self, device: int, args: Mapping[str, Value], most: int) -> list[LoadedKernel]:
        handles, room = (c_uint64 * most)(), c_size_t(most)
        check(library().tilec_candidates(*self._call(device, args), handles, byref(room)))
        candidates = [object.__new__(LoadedKernel) for _ in range(room.value)]
        for candidate, handle in zip(candidates, handles, strict=False):
            vars(candidate).update(vars(self))
            candidate._adopt(handle)
        return candidates

    def store(self, microseconds: float) -> None:
        check(library().tilec_store(self._handle, microseconds))

    def bind(self, device: int, args: Arguments, workspace: int, size: int, owner: object) -> int:
        """Returns a bound call that lasts as long as its owner."""
        return owned(create(library().tilec_bind, *self._call(device, args), workspace, size), owner)

    def run(self, device: int, args: Arguments) -> None:
        _finish(library().tilec_start_run, *self._call(device, args))

    def prepare(self, device: int, args: Mapping[str, Value], owner: object) -> int:
        """Returns a launch that lasts as long as its owner."""
        return owned(create(library().tilec_prepare, *self._call(device, args)), owner)

    def compile(self, device: int, args: Mapping[str, Value], values: bytes) -> int:
        """Loads the code for a launch's values, and returns its workspace's size."""
        launch = create(library().tilec_prepare, *self._call(device, args))
        try:
            return _finish(library().tilec_start_compile, launch, values)
        finally:
            release(launch)

    def precompile(self, device: int, example: Mapping[str, Value], size: str, values: list[int]) -> None:
        array = (c_int64 * len(values))(*values)
        _finish(
            library().tilec_start_precompile, *self._call(device, example), encode(size), array, len(array)
        )


def missing_outputs(description: Any, args: Mapping[str, object]) -> list[Any]:
    return [arg for arg in description["arguments"] if not arg["read"] and arg["name"] not in args]


def one_or_many(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values) or None
