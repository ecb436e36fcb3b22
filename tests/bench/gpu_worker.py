"""Times and verifies cases in a child process, so that a crash or a hang costs one measurement."""

import functools
import importlib.util
import math
import multiprocessing
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import gpu_peers
import torch
from gpu_cases import ContractionCase, SvdCase
from gpu_library import Library

Case = ContractionCase | SvdCase
HAS_CUTENSORNET = importlib.util.find_spec("cuquantum") is not None
TNC_WARMUP_RUN_COUNT = 13  # tnc autotunes its kernels and builds its graphs in these runs
TIMING_SECONDS, MIN_RUN_COUNT, MAX_RUN_COUNT = 0.1, 2, 30


@dataclass
class Measurement:
    """Each dictionary is keyed by an implementation: a library, and optionally an algorithm."""

    seconds: dict[str, float] = field(default_factory=dict)
    relative_errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    copy_bytes_per_second: float = math.nan

    def get_best_seconds(self, *libraries: str) -> float:
        times = (t for name, t in self.seconds.items() if name.split()[0] in libraries)
        return min(times, default=math.nan)


def get_tolerance(case: Case) -> float:
    """For a single step in single precision, this is below the error of TF32."""
    if case.dtype.to_real() == torch.float64:
        return 1e-9
    return 1e-4 if isinstance(case, ContractionCase) and len(case.inputs) <= 2 else 1e-3


def widen_tensor(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float64))


def compute_relative_error(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    errors = []
    for tensor, reference in zip(actual, expected, strict=True):
        if tensor.shape != reference.shape:
            raise RuntimeError(f"an output has shape {tensor.shape}, expected {reference.shape}")
        difference = tensor.reshape(-1) - reference.reshape(-1)
        errors.append(difference.norm() / reference.reshape(-1).norm())
    return float(torch.stack(errors).max())  # propagates NaN


def compute_svd_invariants(factors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    u, singular_values, v = map(widen_tensor, factors)
    return [singular_values, (u * singular_values) @ v, u.mH @ u, v @ v.mH]


class Runner:
    """The state of the child process."""

    def __init__(self, connection: Connection, library_path: Path, device: str) -> None:
        self.connection, self.library_path, self.device = connection, library_path, device
        torch.backends.cuda.matmul.allow_tf32 = False
        source = torch.rand(1 << (28 if device == "cuda" else 22), device=device)
        copy = functools.partial(torch.empty_like(source).copy_, source)
        self.copy_bytes_per_second = 2 * source.nbytes / self.time_operation(copy, 1)[0]

    @functools.cached_property
    def library(self) -> Library:
        return Library(self.library_path, self.device)

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def time_operation(self, operation: Callable[[], Any], warmup_count: int) -> tuple[float, Any]:
        """Returns the minimum wall-clock time, and the last result."""
        for _ in range(warmup_count):
            operation()
        times: list[float] = []
        while len(times) < (MAX_RUN_COUNT if sum(times) < TIMING_SECONDS else MIN_RUN_COUNT):
            result = None  # frees the previous result outside the timed interval
            self.synchronize()
            start = time.perf_counter()
            result = operation()
            self.synchronize()
            times.append(time.perf_counter() - start)
        return min(times), result

    def compute_reference(self, case: Case, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        """In double precision: by PyTorch, or by tnc's CPU back end beyond PyTorch's rank limit."""
        inputs = [widen_tensor(tensor) for tensor in inputs]
        if isinstance(case, SvdCase):
            # This also loads PyTorch's cuSOLVER, which tnc then finds by its soname.
            driver = "gesvd" if self.device == "cuda" else None
            identity = torch.eye(min(case.shape), dtype=inputs[0].dtype, device=self.device)
            return [torch.linalg.svdvals(inputs[0], driver=driver), inputs[0], identity, identity]
        try:
            with gpu_peers.prepare_pytorch_contraction(case, inputs) as operation:
                return list(operation())
        except RuntimeError:
            host_inputs = [tensor.cpu() for tensor in inputs]
        with Library(self.library_path, "cpu").prepare_contraction(case, host_inputs) as operation:
            return [tensor.to(self.device) for tensor in operation()]

    def list_implementations(self, case: Case, inputs: list[torch.Tensor]) -> dict[str, Any]:
        is_on_gpu, partial = self.device == "cuda", functools.partial
        if isinstance(case, SvdCase):
            result = {"tnc": lambda: self.library.prepare_svd(*inputs)}
            for driver in ("gesvd", "gesvdj") if is_on_gpu else (None,):
                result[f"PyTorch {driver}"] = partial(
                    gpu_peers.prepare_pytorch_svd, *inputs, driver
                )
            for algorithm in ("gesvdj", "gesvdp") if is_on_gpu and HAS_CUTENSORNET else ():
                prepare = partial(gpu_peers.prepare_cutensornet_svd, *inputs, algorithm)
                result[f"cuTensorNet {algorithm}"] = prepare
            return result
        result = {
            "tnc": lambda: self.library.prepare_contraction(case, inputs),
            "PyTorch": partial(gpu_peers.prepare_pytorch_contraction, case, inputs),
        }
        if is_on_gpu and HAS_CUTENSORNET:
            result["cuTensorNet"] = partial(gpu_peers.prepare_cutensornet_contraction, case, inputs)
        return result

    def measure_case(self, case: Case, measurement: Measurement) -> None:
        """Sends the name of each stage before it starts, and skips the stages that have ended."""
        self.connection.send(("reference", measurement))
        measurement.copy_bytes_per_second = self.copy_bytes_per_second
        torch.manual_seed(1)
        inputs = case.generate_inputs(self.device)
        expected = self.compute_reference(case, inputs)
        is_svd, tolerance = isinstance(case, SvdCase), get_tolerance(case)
        for name, prepare in self.list_implementations(case, inputs).items():
            if name in measurement.seconds or name in measurement.failures:
                continue
            self.connection.send((name, measurement))
            self.synchronize()
            torch.cuda.empty_cache()
            warmup_count = 0 if is_svd else TNC_WARMUP_RUN_COUNT if name == "tnc" else 1
            try:
                with prepare() as operation:
                    seconds, outputs = self.time_operation(operation, warmup_count)
                    actual = compute_svd_invariants(outputs) if is_svd else outputs
                    error = compute_relative_error(actual, expected)
                measurement.relative_errors[name] = error
                if not error <= tolerance:
                    raise RuntimeError(f"the relative error {error:.1e} exceeds {tolerance:.0e}")
                measurement.seconds[name] = seconds
            except Exception as exception:  # noqa: BLE001 (cuTensorNet's have no other base class)
                measurement.failures[name] = f"{type(exception).__name__}: {exception}"
                self.connection.send((name, measurement))
                self.synchronize()  # raises a sticky CUDA error, which needs a new process
        self.connection.send((None, measurement))


class Worker:
    """Forks a Runner on demand. The calling process must not initialize CUDA."""

    def __init__(self, library_path: Path, device: str) -> None:
        self.arguments = library_path, device
        self.process: Any = None

    def serve_requests(self, connection: Connection) -> None:
        self.connection.close()  # the parent's end, so that its exit causes an EOFError here
        try:
            runner = Runner(connection, *self.arguments)
            while True:
                runner.measure_case(*connection.recv())
        except Exception as exception:  # noqa: BLE001 (the parent reports it)
            connection.send(f"{type(exception).__name__}: {exception}")
        finally:
            os._exit(1)

    def start_process(self) -> None:
        self.connection, child_connection = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=self.serve_requests, args=(child_connection,), daemon=True
        )
        self.process.start()
        child_connection.close()

    def stop_process(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join(5)
            self.connection.close()
            self.process = None

    def receive_message(self, timeout: float) -> Any:
        """Returns a stage with the measurement so far, or the cause of a failure as a string."""
        try:
            if self.connection.poll(max(timeout, 0)):
                return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(5)
            return f"the process exited with status {self.process.exitcode}"
        return f"timeout after {timeout:.0f} s"

    def measure_case(self, case: Case, get_timeout: Callable[[], float]) -> Measurement:
        measurement = Measurement()
        while "reference" not in measurement.failures:
            if get_timeout() <= 0:
                measurement.failures["reference"] = "the deadline has passed"
                break
            if not self.process:
                self.start_process()
            stage = "reference"
            self.connection.send((case, measurement))
            while not isinstance(message := self.receive_message(get_timeout()), str):
                stage, measurement = message
                if stage is None:
                    return measurement
            measurement.failures.setdefault(stage, message)
            self.stop_process()
        return measurement
