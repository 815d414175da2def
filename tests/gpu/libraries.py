"""torch and CuPy behind one interface: the real ones for a card, and imitations for the stand-in."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from resample_ir.support.hosts import to_numpy, to_torch


class Imitation:
    """A library whose device arrays are views of the stand-in's memory."""

    def __init__(self, stand_in):
        self.stand_in, self.ordinal, self.stream, self.blocks = stand_in, 0, 0, []

    def allocate(self, size, ordinal):
        address = self.stand_in.reserve(size, ordinal)
        view = self.stand_in.memory.view(address, size)
        self.blocks.append(SimpleNamespace(ptr=address, view=view, ordinal=ordinal))
        return self.blocks[-1]

    def locate(self, pointer):
        """The device and the address of the byte that the host sees at `pointer`."""
        for block in self.blocks:
            if 0 <= (offset := pointer - block.view.ctypes.data) < len(block.view):
                return block.ordinal, block.ptr + offset
        return 0, 0

    def put(self, array, ordinal=0):
        view = np.ndarray(array.shape, array.dtype, self.allocate(array.nbytes, ordinal).view)
        view[...] = array
        return self.wrap(view)

    def get(self, array):
        view = self.unwrap(array)
        self.stand_in.drain(self.locate(view.ctypes.data)[0], self.stream)
        return view.copy(order="K")

    def fill_late(self, array, values):
        self.stand_in.enqueue(0, self.stream, lambda: np.copyto(self.unwrap(array), values))

    @contextmanager
    def on_another_stream(self):
        self.stream = self.stand_in.new_stream()
        yield
        self.stream = 0


class TorchImitation(Imitation):
    def __init__(self, stand_in, monkeypatch):
        super().__init__(stand_in)
        library = self

        class CudaTensor(torch.Tensor):
            is_cuda, is_cpu = True, False
            device = property(lambda self: torch.device("cuda", self.get_device()))

            def data_ptr(self):
                return library.locate(super().data_ptr())[1]

            def get_device(self):
                return library.locate(super().data_ptr())[0]

            def cpu(self):
                return to_torch(library.get(self))

            def clone(self):
                return library.put(library.get(self), self.get_device())

        def to(tensor, *arguments, **options):
            """Other targets than a device are torch's own business."""
            if not (arguments and isinstance(arguments[0], torch.device)):
                return real_to(tensor, *arguments, **options)
            if arguments[0].type == "cpu":
                return tensor.cpu()
            return (
                tensor if isinstance(tensor, CudaTensor) else self.put(to_numpy(tensor), arguments[0].index)
            )

        def operator(overload, /, **arguments):
            """It is run on the host, in its turn on the stream."""
            if not any(isinstance(x, CudaTensor) for x in arguments.values()):
                return real_operator(overload, **arguments)
            assert all(x.is_cuda for x in arguments.values() if torch.is_tensor(x)), "two devices"
            on_host = {key: x.cpu() if torch.is_tensor(x) else x for key, x in arguments.items()}
            return self.put(to_numpy(real_operator(overload, **on_host)))

        real_to, real_operator = torch.Tensor.to, torch._ops.OpOverload.__call__
        self.run_networks = lambda: (
            monkeypatch.setattr(torch.Tensor, "to", to),
            monkeypatch.setattr(torch._ops.OpOverload, "__call__", operator),
        )

        def empty_strided(shape, strides, *, dtype, device):
            size = dtype.itemsize * int(np.prod(shape))
            if not size:
                return torch.empty(shape, dtype=dtype).as_subclass(CudaTensor)
            flat = torch.from_numpy(self.allocate(size, device.index).view).view(dtype)
            return flat.as_strided(shape, strides).as_subclass(CudaTensor)

        self.type = CudaTensor
        monkeypatch.setattr(torch, "empty_strided", empty_strided)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: self.stream, raising=False)

    def wrap(self, view):
        return to_torch(view).as_subclass(self.type)

    def unwrap(self, tensor):
        return to_numpy(tensor.as_subclass(torch.Tensor))


class CuPyImitation(Imitation):
    def __init__(self, stand_in, monkeypatch):
        super().__init__(stand_in)
        library = self

        class CuPyArray:
            __cuda_array_interface__ = None  # it has no bf16, so the attributes must be read instead

            def __init__(self, shape, dtype, memptr, strides):
                self.view = np.ndarray(shape, dtype, memptr.view, 0, strides)

            def __getattr__(self, name):
                ordinal, address = library.locate(self.view.ctypes.data)
                own = {"data": SimpleNamespace(ptr=address), "device": SimpleNamespace(id=ordinal)}
                return own[name] if name in own else getattr(self.view, name)

            def __getitem__(self, index):
                return library.wrap(self.view[index])

            def swapaxes(self, *axes):
                return library.wrap(self.view.swapaxes(*axes))

        @contextmanager
        def device(ordinal):
            self.ordinal = ordinal
            yield
            self.ordinal = 0

        functions = SimpleNamespace(
            Device=device,
            alloc=lambda size: self.allocate(size, self.ordinal),
            get_current_stream=lambda: SimpleNamespace(ptr=self.stream),
        )
        self.type = CuPyArray
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=functions))

    def wrap(self, view):
        array = object.__new__(self.type)
        array.view = view
        return array

    def unwrap(self, array):
        return array.view


class RealTorch:
    type = torch.Tensor

    def __init__(self):
        if not torch.cuda.is_available():
            pytest.skip("this build of torch has no CUDA")

    def run_networks(self):
        """An imitation has to be told to take over PyTorch's own operators."""

    def put(self, array):
        return to_torch(np.array(array)).cuda()

    def get(self, tensor):
        return to_numpy(tensor.cpu())

    def fill_late(self, tensor, values):
        values = self.put(values)
        torch.cuda._sleep(200_000_000)
        tensor.copy_(values)

    def on_another_stream(self):
        torch.cuda.synchronize()
        return torch.cuda.stream(torch.cuda.Stream())


class RealCuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.type, self.put = self.cupy.ndarray, self.cupy.array

    def get(self, array):
        return array.get()

    def fill_late(self, array, values):
        values = self.put(values)
        source = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 200000000;); }'
        self.cupy.RawKernel(source, "spin")((1,), (1,), ())
        array[...] = values

    def on_another_stream(self):
        self.cupy.cuda.Device().synchronize()
        return self.cupy.cuda.Stream(non_blocking=True)
