"""What the tape and the replay need to know of each of PyTorch's operators."""

import enum
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .scan import real_view


class Role(enum.IntFlag):
    """`segment.hpp` knows those up to MAPS, and ASKS."""

    #: It is not recorded, and nor is what it calls: a view, or a test that may stop the device.
    HIDDEN = 1
    #: Only what it calls is recorded.
    COMPOSITE = 2
    AUTOCAST_ON_CPU = 4
    AUTOCAST_ON_CUDA = 8
    #: Its result is memory that nothing has written.
    BLANK = 16
    #: Its result is data from outside.
    ENTERS = 32
    #: What it overwrites is not needed to run it again.
    SPARES_COPY = 64
    RANDOM = 128
    #: A NaN in its first argument stops a GPU, after which nothing could be replayed.
    REJECTS = 256
    #: Its `deciding` arguments decide something even if it gives no tensor of integers or booleans.
    ALWAYS_DECIDES = 512
    READS = 1024
    #: Its result may be mapped from a file.
    MAPS = 2048
    #: What it writes does not depend on what was there.
    OVERWRITES = 4096
    #: It copies elements, and computes none.
    MOVES = 8192
    #: It tests for NaN or Inf.
    ASKS = 16384
    PRODUCT = 32768
    POINTWISE = 65536
    COLLECTIVE = 131072
    #: Its values show a NaN, and programs mostly drop its indices. So a NaN decides only if those are used.
    ALSO_INDEXES = 262144


_OVERWRITING = (
    "copy_ fill_ zero_ _foreach_zero_ _foreach_copy_ normal_ uniform_ bernoulli_ random_ exponential_"
)
_BATCH_NORMS = """native_batch_norm cudnn_batch_norm miopen_batch_norm _native_batch_norm_legit
    _batch_norm_with_update batch_norm_update_stats batch_norm_gather_stats
    batch_norm_gather_stats_with_counts"""
#: They give a bool of Python's, or floats that show nothing of a NaN.
_HIDING_NAN = """allclose equal histc histogram _histogramdd_from_bin_cts _histogramdd_from_bin_tensors sign
    sign_ sgn heaviside gt_ ge_ lt_ le_ eq_ ne_ quantize_per_tensor quantize_per_channel
    quantize_per_tensor_dynamic"""
_ALSO_INDEXING = """median cummax cummin max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
    adaptive_max_pool3d fractional_max_pool2d fractional_max_pool3d"""
#: By a bit for each argument that they turn into integers or booleans.
_DECIDING = {
    0b01: f"""{_HIDING_NAN} {_ALSO_INDEXING} argmax argmin max min sort topk kthvalue mode any all nonzero
        nonzero_static count_nonzero signbit logical_not _to_copy fake_quantize_per_tensor_affine_cachemask
        fake_quantize_per_channel_affine_cachemask
        _fake_quantize_per_tensor_affine_cachemask_tensor_qparams""",
    0b10: "copy_",
    0b11: """gt ge lt le eq ne allclose equal isin searchsorted bucketize logical_and logical_or
        logical_xor""",
}
_NAMED = {
    Role.HIDDEN: "_unsafe_view _assert_async _assert_scalar _assert_tensor_metadata record_stream is_pinned",
    Role.BLANK: "empty empty_like empty_strided empty_permuted new_empty new_empty_strided",
    Role.ENTERS: "lift_fresh set_",
    Role.MAPS: "set_",
    Role.SPARES_COPY: _BATCH_NORMS,
    Role.REJECTS: "multinomial binary_cross_entropy",
    Role.ALWAYS_DECIDES: _HIDING_NAN,
    Role.ALSO_INDEXES: _ALSO_INDEXING,
    Role.READS: "_local_scalar_dense",
    Role.OVERWRITES: _OVERWRITING,
    Role.MOVES: f"""{_OVERWRITING} _to_copy clone cat stack index index_select gather embedding index_put
        index_put_ _index_put_impl_ masked_fill masked_fill_ masked_select where scatter scatter_ index_copy_
        index_fill_ triu tril triu_ tril_ flip roll repeat constant_pad_nd _pin_memory lift_fresh_copy full
        full_like new_full scalar_tensor zeros_like ones_like new_zeros new_ones split_with_sizes_copy""",
    Role.ASKS: "isnan isinf isposinf isneginf eq ne allclose nan_to_num nan_to_num_ nansum",
    Role.PRODUCT: "mm addmm bmm baddbmm mv addmv dot convolution",
}
#: The name of the entry for a tensor that is written to a file.
SAVE = "save"
_COLLECTIVE_NAMESPACES = ("c10d", "_c10d_functional")


@dataclass(eq=False)
class Operator:
    """One overload, or something else that takes a place on the tape."""

    name: str
    roles: int = 0
    #: A bit for each argument that it writes.
    written: int = 0
    #: The argument that must be true for it to write, or -1.
    training: int = -1
    overload: Any = None
    parameters: Sequence[Any] = ()
    #: Entries that must be replayed before this one, whatever the tensors say.
    needs: list["Operator"] = field(default_factory=list)
    #: A bit for each argument that it may turn into integers or booleans.
    deciding: int = 0

    def has(self, role: int) -> bool:
        return bool(self.roles & int(role))

    def writes(self, arguments: Sequence[Any]) -> int:
        return self.written if self.training < 0 or arguments[self.training] else 0

    def subjects(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """The arguments in which a NaN may decide something. `x != x` and its kin have none."""
        if self.deciding and self.has(Role.ASKS):
            other = arguments[1]
            is_special = isinstance(other, float) and not math.isfinite(other)
            if other is arguments[0] or is_special or (len(arguments) > 2 and arguments[-1] is True):
                return []
        given = tensors_in([each for at, each in enumerate(arguments) if self.deciding >> at & 1])
        inexact = (each for each in given if each.is_floating_point() or each.is_complex())
        return [real_view(each) for each in inexact if each.numel() and each.itemsize > 1]

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """Every argument, in the order of the schema."""
        rest = self.parameters[len(positional) :]
        return [*positional, *(named.get(each.name, each.default_value) for each in rest)]

    def named(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return {each.name: value for each, value in zip(self.parameters, arguments, strict=False)}

    def run(self, arguments: Sequence[Any]) -> Any:
        pairs = list(zip(self.parameters, arguments, strict=True))
        positional = [value for each, value in pairs if not each.kwarg_only]
        return self.overload(*positional, **{each.name: value for each, value in pairs if each.kwarg_only})


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)


def _dispatch_roles(overload: Any) -> Role:
    def has_kernel(key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), key))

    is_composite = has_kernel("CompositeImplicitAutograd") and not (has_kernel("CPU") or has_kernel("CUDA"))
    present = {
        Role.COMPOSITE: is_composite,
        Role.AUTOCAST_ON_CPU: has_kernel("AutocastCPU"),
        Role.AUTOCAST_ON_CUDA: has_kernel("AutocastCUDA"),
        Role.RANDOM: torch.Tag.nondeterministic_seeded in overload.tags,
        Role.POINTWISE: torch.Tag.pointwise in overload.tags,
    }
    return Role(sum(role for role, holds in present.items() if holds))


@functools.cache
def describe(qualified: str, overload_name: str) -> Operator:
    namespace, _, name = qualified.partition("::")
    overload = getattr(getattr(getattr(torch.ops, namespace), name), overload_name or "default")
    schema = overload._schema
    parameters = schema.arguments
    names = [each.name for each in parameters]
    roles = _dispatch_roles(overload)
    if namespace == "aten":
        roles |= sum(role for role, listed in _NAMED.items() if name in listed.split())
    written = [at for at, each in enumerate(parameters) if each.alias_info and each.alias_info.is_write]
    training = -1
    if name in _BATCH_NORMS.split() and "running_mean" in names:
        # Their schemas do not all admit to it.
        written += [names.index("running_mean"), names.index("running_var")]
        training = names.index("training") if "training" in names else -1
    elif written and all(parameters[at].is_out for at in written):
        roles |= Role.OVERWRITES
    is_view = not written and any(each.alias_info for each in schema.returns)
    if (is_view or torch.Tag.inplace_view in overload.tags) and not roles & Role.ENTERS:
        roles |= Role.HIDDEN
    if namespace in _COLLECTIVE_NAMESPACES:
        roles |= Role.HIDDEN if "wait_tensor" in name or "barrier" in name else Role.COLLECTIVE
        if namespace == "c10d" and name != "send":
            written = [0]
    elif namespace == "profiler":
        # Left open, for the profiler's own range.
        roles |= Role.COMPOSITE
    if roles & (Role.OVERWRITES | Role.COLLECTIVE):
        roles |= Role.SPARES_COPY
    bits = sum(1 << at for at in set(written) if at < 64)
    masks = (mask for mask, listed in _DECIDING.items() if namespace == "aten" and name in listed.split())
    deciding = max(masks, default=0)
    return Operator(name, int(roles), bits, training, overload, parameters, deciding=deciding)


def describe_overload(overload: Any) -> Operator:
    return describe(overload._schema.name, overload._schema.overload_name)
