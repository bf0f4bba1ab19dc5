"""A pretend CUDA device: tensors say `cuda:N`, so CUDA's own autocast applies, and they compute on the CPU.

Call `install()` in a fresh process. Mixed devices and `.numpy()` then raise as they do on CUDA, and `COUNT` tallies
launches, syncs and copies. Gradients are zeros, and there are no streams, no Triton, no DDP and no memory limit.
It leans on private parts of torch, and needs its CUDA build.
"""

import threading
from collections import Counter
from types import SimpleNamespace

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

COUNT = Counter()
_SYNCING = {"_local_scalar_dense", "nonzero", "_unique2", "bincount", "masked_select", "equal"}
_FREE = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
    "lift_fresh",
    "detach_",
}
_INDEXING = {"index", "index_put_", "_index_put_impl_"}
_PRODUCTS = {"convolution", "mm", "bmm", "addmm"}
_KEYS = torch._C.DispatchKey


class OnDevice(torch.Tensor):
    """A tensor that claims a GPU. Its values are in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host, device):
        self = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=device
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, _, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.clone()

    def __repr__(self):
        return f"OnDevice({self.host!r})"


class _Mode(TorchDispatchMode):
    """Catches the operators that make a GPU's tensor from none."""

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})


def _dispatch(operator, args, kwargs):
    name, target = operator.overloadpacket.__name__, kwargs.get("device")
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    devices = {tensor.device for tensor in tensors if isinstance(tensor, OnDevice)}
    if not devices and not any(isinstance(each, torch.device) and each.type == "cuda" for each in (target, *args)):
        return operator(*args, **kwargs)
    if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"):
        with _Mode():  # inference mode hands these over whole
            return operator._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)
    device = target or next(iter(devices))
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
    if name in ("_to_copy", "copy_"):
        _count_copy(name, args, kwargs, device)
    else:
        _count_launch(operator, args, tensors, devices)
    result = _on_host(operator, args, kwargs)
    if torch.Tag.inplace_view in operator.tags:
        with no_dispatch():
            operator(*args, **kwargs)
    if device.type != "cuda" or (name == "copy_" and not args[0].is_cuda):
        return result
    changed = {id(each.host): each for each in tensors if isinstance(each, OnDevice) and operator._schema.is_mutable}

    def wrap(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        with torch.inference_mode(args[0].is_inference() if operator.is_view else torch.is_inference_mode_enabled()):
            return changed[id(leaf)] if id(leaf) in changed else OnDevice(leaf, device)

    return tree_map(wrap, result)


def _count_copy(name, args, kwargs, device):
    source, sink = (args[0].device, device) if name == "_to_copy" else (args[1].device, args[0].device)
    if source.type == sink.type:
        COUNT["launches"] += 1
    else:
        COUNT["uploads" if sink.type == "cuda" else "downloads"] += 1
        COUNT["syncs"] += not (kwargs.get("non_blocking") or args[2:] == (True,))


def _count_launch(operator, args, tensors, devices):
    name = operator.overloadpacket.__name__
    indices = [index for index in args[1] if index is not None] if name in _INDEXING else []
    on_host = [each for each in tensors if not isinstance(each, OnDevice)]
    strays = [each for each in on_host if each.dim() and not any(each is index for index in indices)]
    writes_to_host = operator._schema.is_mutable and any(args[0] is each for each in on_host)
    if len(devices) > 1 or (devices and (strays or writes_to_host)):
        raise RuntimeError(f"{operator}: expected all tensors on one device, found {[t.device for t in tensors]}")
    COUNT["syncs"] += name in _SYNCING
    COUNT["syncs"] += sum(index.dtype == torch.bool or not isinstance(index, OnDevice) for index in indices)
    COUNT["launches"] += not (operator.is_view or name in _FREE)


def _on_host(operator, args, kwargs):
    if kwargs.get("device"):
        kwargs = kwargs | {"device": torch.device("cpu")}
    args, kwargs = tree_map(lambda leaf: leaf.host if isinstance(leaf, OnDevice) else leaf, (args, kwargs))
    no_view_tracking = torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEYS.ADInplaceOrView))
    with torch.inference_mode(False), torch.no_grad(), no_view_tracking:
        if operator.overloadpacket.__name__ in _PRODUCTS and args[0].dtype in (torch.float16, torch.bfloat16):
            widened = [each.float() if isinstance(each, torch.Tensor) else each for each in args]
            return operator(*widened, **kwargs).to(args[0].dtype)  # as tensor cores do: summed in fp32, then rounded
        return operator(*args, **kwargs)


def _enter_thread():
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    _Mode().__enter__()


def _replace_attention():
    """Choosing its kernel would ask the driver."""
    real = torch.nn.functional.scaled_dot_product_attention

    def attention(query, key, value, attn_mask=None, **options):
        if not query.is_cuda:
            return real(query, key, value, attn_mask, **options)
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else query.dtype
        query, key, value, mask = (None if each is None else each.to(dtype) for each in (query, key, value, attn_mask))
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return kernel(query, key, value, attn_mask=mask, scale=options.get("scale"))[0]

    torch.nn.functional.scaled_dot_product_attention = attention


def _replace_backward():
    """Autograd's engine asks the driver for streams, so the leaves just get zeros."""
    real = torch.Tensor.backward

    def backward(loss, *args, **kwargs):
        if not loss.is_cuda:
            return real(loss, *args, **kwargs)
        waiting, seen = [loss.grad_fn], set()
        while waiting:
            if (node := waiting.pop()) and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]
                if hasattr(node, "variable"):
                    node.variable.grad = torch.zeros_like(node.variable)

    torch.Tensor.backward = backward


def install():
    card = SimpleNamespace(major=9, minor=0, name="pretend", total_memory=80 << 30, multi_processor_count=132)
    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_properties": card,
        "get_rng_state_all": [],
        "is_current_stream_capturing": False,
    }
    answers |= dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), 0)
    answers |= dict.fromkeys(("_lazy_init", "set_device", "empty_cache", "synchronize", "set_rng_state_all"))
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.backends.cudnn.enabled = False
    torch._C._cuda_clearCublasWorkspaces = lambda: None
    torch.accelerator.is_available = lambda: False
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    _replace_attention()
    _replace_backward()
    run = threading.Thread.run
    threading.Thread.run = lambda thread: (_enter_thread(), run(thread))
    _enter_thread()


def counted(command, *args, **kwargs):
    """Run one of boxseg's commands, and return what it made the device do."""
    import boxseg

    COUNT.clear()
    getattr(boxseg, command)(*args, **kwargs)
    return COUNT.copy()
