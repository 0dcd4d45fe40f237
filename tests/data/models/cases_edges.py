"""Cases for operators.py: 16-bit floats, stray NaNs, branches and tensors with no elements."""

import math
from collections.abc import Callable
from typing import Any

import torch
from cases_elementwise import Results, each
from torch import Tensor
from torch.nn import functional


def narrow_results(dtype: torch.dtype, x: Tensor, y: Tensor, n: Tensor, edges: Tensor) -> Results:
    """Most are less their unrounded values, so that one wrong bit shows."""
    a, b = x.to(dtype), y.to(dtype)
    ties = 1 + n * torch.finfo(dtype).eps / 2
    written = a.clone()
    written[:, 1:].mul_(b[:, 1:])
    written[..., 0] = y[..., 0]
    tenths = (n / 10).to(dtype)
    return {
        "cast": (a - x, ties.to(dtype) - ties, (n * 4097).to(dtype) - n * 4097.0),
        "tiny": (x * 2**-22).to(dtype).float() * 2**22 - x,
        "huge": ((x * 6e4).to(dtype), edges.to(dtype), edges.to(dtype).nan_to_num().float() / 1e38),
        "tensors": [each - x for each in (a + b, a * b + a, a / 3, a + n * 4097 - n * 4097)],
        "numbers": ((a + 0.1) - x - 0.1, (a * 0.1) - x * 0.1, (0.1 - a) + x - 0.1),
        "compared": (tenths == 0.3, tenths > 0.1, functional.hardshrink(tenths, 0.3)),
        "summed": x.sum(-1, dtype=dtype),
        "written": written,
    }


def narrow_floats(x: Tensor, y: Tensor, n: Tensor, edges: Tensor, half: Tensor) -> Results:
    return {
        "fp16": narrow_results(torch.float16, x, y, n, edges),
        "bf16": narrow_results(torch.bfloat16, x, y, n, edges),
        "input": half.float() * 1024 % 1,
    }


def stray_values(weights: Any, image: Tensor) -> Results:
    """A NaN and an infinity arise from ordinary inputs, and must reach only what they touch."""
    place = torch.arange(60).view(2, 5, 6)
    spoiled = image / (place != 7) * (place != 7) + image / (place != 52)
    wide = torch.cat([spoiled, image.repeat(1, 15, 1, 1)], 1)
    dense = weights(32, 1, 3, 3) * weights(1, 32, 1, 1)
    large = functional.pad(wide, (1, 1, 1, 2))
    return {
        "winograd": functional.conv2d(large, dense, padding=1).relu()[:, ::11],
        "narrow_groups": functional.conv2d(wide[:, :8], weights(8, 2, 3, 3), groups=4).relu(),
        "groups": functional.relu6(functional.conv2d(wide[:, :6], weights(4, 3, 1, 1), groups=2)),
        "biased": functional.conv2d(spoiled, weights(2, 2, 1, 1), weights(2)).relu(),
        "linear": functional.linear(spoiled, weights(3, 6), weights(3)).relu(),
        "transposed": [
            functional.conv_transpose2d(spoiled[:, :, :3], weights(2, 1, 3, 3), None, *settings)
            for settings in ((2,), (4, 1), (2, 0, 0, 1, 3), ((2, 4), 0, 1, 1, 2))
        ],
        "sampled": [
            functional.grid_sample(image, spoiled.unflatten(3, (3, 2))[:, 0], padding_mode=outside)
            for outside in ("border", "reflection")
        ],
        "antialiased": [
            functional.interpolate(spoiled, size, mode="bilinear", antialias=True)
            for size in ((4, 4), (5, 9))
        ],
    }


def later_keys(tokens: Tensor) -> Results:
    """A NaN in a key does not reach the queries before it."""
    heads = tokens[:, None]
    keys = heads / (torch.arange(tokens.shape[1]) != 2)[:, None] * 0 + heads
    attended = functional.scaled_dot_product_attention(heads, keys, heads, is_causal=True)
    return {"causal": attended[:, :, :2]}


def cond(test: Any, then: Callable[..., Any], otherwise: Callable[..., Any], operands: Any) -> Any:
    """Even outside an export, torch.cond traces the branch that is not taken."""
    if torch.compiler.is_exporting():
        return torch.cond(test, then, otherwise, operands)
    return then(*operands) if test else otherwise(*operands)


def checked(x: Tensor) -> Tensor:
    torch._assert_async(x.sum() > 0, "the sum is positive")
    return x.sum().log()


def branches(weights: Any, x: Tensor, n: Tensor, ids: Tensor, tokens: Tensor) -> Results:
    """Each cond has a branch that would fail in some request that does not take it."""
    table = weights(6, 2)
    far = ids + 6
    fits = far.max() < 6

    def nested(a: Tensor) -> Tensor:
        return cond(a.min() >= 0, lambda i: table[i], lambda i: table[-i], (a,))

    return {
        "embedding": cond(
            fits, lambda i: functional.embedding(i, table), lambda i: table[i - 6], (far,)
        ),
        "scatter": cond(fits, lambda i: i.scatter(1, i, 9), lambda i: i.gather(1, i % 4), (far,)),
        "division": cond((n * 0 == 0).any(), lambda a: a + 1, lambda a: 7 // (a * 0), (n,)),
        "assertion": [
            cond(each.sum() > 0, checked, lambda a: a.sum(), (each,)) for each in (x, -x)
        ],
        "nested": cond(fits, nested, lambda i: table[i % 6], (far,)),
        "no_second_row": cond(x.shape[0] > 1, lambda a: a[1] * 2, lambda a: a[0] * 3, (x,)),
        "nor_by_data": cond((x * 0 + 1).sum() > 12, lambda a: a[1] * 2, lambda a: a[0] * 3, (x,)),
        "positions": cond(
            tokens.shape[1] <= 6,
            lambda a: a[..., :2] + table[torch.arange(a.shape[1])],
            lambda a: a[..., :2] * 2,
            (tokens,),
        ),
    }


def no_elements(weights: Any, x: Tensor, image: Tensor, tokens: Tensor, ids: Tensor) -> Results:
    convolved = functional.conv2d(image, weights(4, 2, 3, 3), weights(4)).relu()
    heads = tokens[:, None]
    visible = (tokens[..., 0] > -math.inf)[:, None, None]
    return {
        "layers": functional.linear(functional.max_pool2d(convolved, 2).flatten(1), weights(3, 8)),
        "norms": (functional.group_norm(convolved, 2), functional.layer_norm(tokens, (4,))),
        "shuffled": functional.pixel_shuffle(convolved, 2),
        "transposed": functional.conv_transpose2d(image, weights(2, 1, 3, 3), stride=2)[..., :2],
        "embedding": functional.embedding(ids, weights(6, 2)),
        "reduced": (each("sum prod mean logsumexp any all cumsum", tokens, 1), x.sum(0), x.amax(1)),
        "product": tokens.mT @ tokens,
        "joined": torch.cat([x, tokens], 1),
        "sorted": tokens.sort(1),
        "attention": (
            functional.scaled_dot_product_attention(heads, heads, heads),
            functional.scaled_dot_product_attention(x[:, None], heads, heads, visible),
        ),
    }


GROUPS = [narrow_floats, stray_values, later_keys, branches, no_elements]
