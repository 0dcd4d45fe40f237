"""Makes the copies of a model that an export works on. The caller's is only ever read."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from brine.report import ExportError, class_name

CPU = torch.device("cpu")
PARALLEL_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
# accelerate leaves these behind when it wraps forward(), for mixed precision or several devices.
ACCELERATE_ATTRIBUTES = ("_original_forward", "_old_forward", "_hf_hook")


def unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, PARALLEL_WRAPPERS):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if "_orig_mod" in model._modules else model


def plain_tensor(tensor: Tensor) -> Tensor:
    """A copy on the CPU, with floats in fp32, that keeps no larger storage alive."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    plain = tensor.detach().as_subclass(Tensor)
    return plain.to(CPU, dtype, copy=True, memory_format=torch.contiguous_format)


def own_tensor(tensor: Tensor) -> Tensor:
    plain = plain_tensor(tensor)
    return nn.Parameter(plain, requires_grad=False) if isinstance(tensor, nn.Parameter) else plain


def copy_module(module: nn.Module, copy_tensor: Callable[[Tensor], Tensor]) -> nn.Module:
    memo: dict[int, Any] = {}
    attributes = [value for part in module.modules() for value in vars(part).values()]
    for value in [*module.parameters(), *module.buffers(), *attributes]:
        if isinstance(value, Tensor) and id(value) not in memo:
            memo[id(value)] = copy_tensor(value)
    with contextlib.suppress(Exception):
        return copy.deepcopy(module, dict(memo))
    # What cannot be copied, such as a logger's open file, is shared.
    modules = {id(part): part for part in module.modules()}
    for value in attributes:
        try:
            copy.deepcopy(value, memo | modules)
        except Exception:
            memo[id(value)] = value
    return copy.deepcopy(module, memo)


def fresh_copy(model: nn.Module) -> nn.Module:
    """Shares only the weights. Some models remember the sizes that they have seen."""
    return copy_module(model, lambda x: x if isinstance(x, nn.Parameter) else x.clone())


def check_is_exportable(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise ExportError(f"the model must be an nn.Module, not a {class_name(model)}")
    if any(isinstance(part, torch.jit.ScriptModule) for part in model.modules()):
        raise ExportError("the model holds TorchScript: pass the nn.Module that it was made from")
    for name, weight in model.named_parameters():
        if weight.is_meta or nn.parameter.is_lazy(weight):
            raise ExportError(f"the weight {name} has no values: load the weights first")
        if type(weight) is not nn.Parameter:
            raise ExportError(
                f"the weight {name} is a {class_name(weight)}: load the model with plain weights, "
                "not quantized or sharded ones"
            )


def prepare_for_inference(part: nn.Module) -> None:
    attributes = vars(part)
    if any(name in attributes for name in ACCELERATE_ATTRIBUTES):
        for name in (*ACCELERATE_ATTRIBUTES, "forward"):
            attributes.pop(name, None)
    attributes.update({name: CPU for name, x in attributes.items() if isinstance(x, torch.device)})
    if getattr(attributes.get("config"), "use_cache", False):
        part.config.use_cache = False
    for name, child in part._modules.items():
        part._modules[name] = child if child is None else unwrapped(child)


def private_copy(model: Any) -> nn.Module:
    """In eval mode and fp32, on the CPU, and without the wrappers of training."""
    check_is_exportable(model)
    private = copy_module(unwrapped(model), own_tensor)
    private.apply(prepare_for_inference)
    private.eval()
    return private


def transformers_config(model: nn.Module) -> Any:
    """None for a model of another library. A peft model passes on its base's."""
    config = getattr(model, "config", None)
    is_of_transformers = hasattr(model, "save_pretrained") and hasattr(config, "to_json_file")
    return config if is_of_transformers else None
