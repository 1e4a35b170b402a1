"""Compares the dispatch log's times with those of CUDA events, which CuPy records on the same stream."""

import importlib
import statistics

import pellucid as pel


def main() -> None:
    cuda = importlib.import_module("cupy").cuda
    pel.set_device("cuda")
    stream = cuda.ExternalStream(pel._core.native_stream(pel.Device()))
    x = pel.ones((8192, 8192), "float32")
    for name, function in (("tanh", pel.tanh), ("softmax", pel.softmax), ("matmul", lambda x: x[:2048] @ x)):
        step = pel.compile(function)
        pel.eval(x)
        begin, end = cuda.Event(), cuda.Event()
        step(x)
        begin.record(stream)
        for _ in range(20):
            step(x)
        end.record(stream)
        end.synchronize()
        pel.debug.dispatch_log = True
        for _ in range(20):
            step(x)
        logged = statistics.median(entry.device_us for entry in pel.dispatch_log()[-20:])
        pel.debug.dispatch_log = False
        print(
            f"{name}: {logged:.1f} us, {logged / (cuda.get_elapsed_time(begin, end) * 50):.3f}x the events'"
        )


if __name__ == "__main__":
    main()
