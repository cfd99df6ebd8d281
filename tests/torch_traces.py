"""Short ways to write a PyTorch trace."""

import json
from itertools import count

BF16, F32, LONG = "c10::BFloat16", "float", "long int"
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}


def tensor(*dims, dtype=BF16, strides=None):
    return dtype, list(dims), strides or [], ""


def tensors(*shapes):
    return "TensorList", [list(shape) for shape in shapes], [], ""


def described(*arguments):
    """A tuple is a tensor, None is absent, and anything else is a concrete value."""
    columns = [
        each
        if isinstance(each, tuple)
        else ("", [], [], "")
        if each is None
        else ("ScalarList" if isinstance(each, list) else "Scalar", [], [], str(each))
        for each in arguments
    ]
    keys = "Input type", "Input Dims", "Input Strides", "Concrete Inputs"
    return dict(zip(keys, map(list, zip(*columns, strict=True)), strict=False))


class Trace:
    """Times are in microseconds."""

    def __init__(self, **header):
        self.header = {"schemaVersion": 1, "deviceProperties": [H100], **header}
        self.events, self._ids = [], count(1)

    def span(self, name, start, duration, category="cpu_op", thread=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": duration}
        self.events.append(event | {"pid": 0, "tid": thread, "args": args})

    def kernel(self, name, called, start, duration, category="kernel", thread=1, **args):
        correlation = next(self._ids)
        self.span("cudaLaunchKernel", called, 0.1, "cuda_runtime", thread, correlation=correlation)
        self.span(name, start, duration, category, 7, correlation=correlation, **args)

    def operator(self, name, start, *arguments, kernel="kernel", thread=1, launch=None, **args):
        """It takes 2 on the host, and its kernel takes 5."""
        self.span(name, start, 2, thread=thread, **described(*arguments), **args)
        self.kernel(kernel, start + 1, start + 3, 5, thread=thread, **(launch or {}))

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.header | {"traceEvents": self.events}))
        return path
