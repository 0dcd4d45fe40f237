/* Operators that only TorchScript holds, as torch.export breaks them up or has other names for
 * them.
 */
#include "engine/import/torchscript/builtins/builtins.h"

const struct script_source composite_source = {
    "code/composites.py",

    "def _convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding,\n"
    "    groups, benchmark, deterministic, cudnn_enabled, allow_tf32=True):\n"
    "  return torch.convolution(input, weight, bias, stride, padding, dilation, transposed,\n"
    "    output_padding, groups)\n"

    "def _convolution_mode(input, weight, bias, stride, padding, dilation, groups):\n"
    "  return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)\n"

    "def _index_put_impl_(self, indices, values, accumulate=False, unsafe=False):\n"
    "  return torch.index_put_(self, indices, values, accumulate)\n"

    "def _add_relu(self, other, alpha=1):\n"
    "  return torch.relu(torch.add(self, other, alpha=alpha))\n"

    "def frobenius_norm(self, dim=None, keepdim=False):\n"
    "  return torch.linalg_vector_norm(self, 2, dim, keepdim)\n"

    "def _shape_as_tensor(self):\n"
    "  return torch.tensor(torch.size(self))\n"

    "def tolist(self):\n"
    "  if torch.eq(torch.dim(self), 0):\n"
    "    return torch.item(self)\n"
    "  items = []\n"
    "  for i in range(torch.size(self, 0)):\n"
    "    torch.append(items, torch.tolist(torch.select(self, 0, i)))\n"
    "  return items\n"

    "def ravel(self):\n"
    "  return torch.view(torch.contiguous(self), [-1])\n"

    "def hstack(tensors):\n"
    "  return torch.cat(tensors, int(torch.gt(torch.dim(tensors[0]), 1)))\n"

    "def vstack(tensors):\n"
    "  if torch.eq(torch.dim(tensors[0]), 1):\n"
    "    return torch.stack(tensors)\n"
    "  return torch.cat(tensors)\n"

    "def cpu(self):\n"
    "  return self\n"

    "def cuda(self):\n"
    "  return self\n"

    "def broadcast_tensors(tensors):\n"
    "  whole = tensors[0]\n"
    "  for i in range(torch.len(tensors)):\n"
    "    whole = torch.logical_and(whole, tensors[i])\n"
    "  results = []\n"
    "  for i in range(torch.len(tensors)):\n"
    "    torch.append(results, torch.expand_as(tensors[i], whole))\n"
    "  return results\n"

    /* The fast paths of nn.MultiheadAttention and nn.TransformerEncoderLayer, which a trace holds
     * if it was made without gradients. A mask of type 1 is of keys, and any but 0 hides a score.
     */
    "def _heads(x, count):\n"
    "  return torch.transpose(torch.unflatten(x, -1, [count, -1]), 1, 2)\n"

    "def _native_multi_head_attention(query, key, value, embed_dim, num_head, qkv_weight,\n"
    "    qkv_bias, proj_weight, proj_bias, mask=None, need_weights=True,\n"
    "    average_attn_weights=True, mask_type=None):\n"
    "  w = torch.chunk(qkv_weight, 3)\n"
    "  b = torch.chunk(qkv_bias, 3)\n"
    "  q = torch._heads(torch.linear(query, w[0], b[0]), num_head)\n"
    "  k = torch._heads(torch.linear(key, w[1], b[1]), num_head)\n"
    "  v = torch._heads(torch.linear(value, w[2], b[2]), num_head)\n"
    "  scores = torch.div(torch.matmul(q, torch.mT(k)), torch.sqrt(torch.size(q, 3)))\n"
    "  if torch.__isnot__(mask, None):\n"
    "    if torch.eq(mask_type, 1):\n"
    "      mask = torch.unsqueeze(torch.unsqueeze(mask, 1), 1)\n"
    "    scores = torch.masked_fill(scores, torch.to(mask, 11), -inf)\n"
    "  weights = torch.softmax(scores, -1)\n"
    "  mixed = torch.flatten(torch.transpose(torch.matmul(weights, v), 1, 2), 2)\n"
    "  if torch.__not__(need_weights):\n"
    "    weights = None\n"
    "  else:\n"
    "    if average_attn_weights:\n"
    "      weights = torch.mean(weights, [1])\n"
    "  return torch.linear(mixed, proj_weight, proj_bias), weights\n"

    /* nn.TransformerEncoder drops the padding for its layers. The pair stands for the result. */
    "def _nested_tensor_from_mask(x, mask, mask_check=True):\n"
    "  return x, torch.logical_not(torch.cumprod(mask, 1))\n"

    "def to_padded_tensor(pair, padding, output_size):\n"
    "  x = torch.masked_fill(pair[0], torch.unsqueeze(pair[1], -1), padding)\n"
    "  return torch.expand(x, output_size)\n"

    "def _transformer_encoder_layer_fwd(x, embed_dim, num_heads, qkv_weight, qkv_bias,\n"
    "    proj_weight, proj_bias, use_gelu, norm_first, eps, weight_1, bias_1, weight_2, bias_2,\n"
    "    ffn_weight_1, ffn_bias_1, ffn_weight_2, ffn_bias_2, mask=None, mask_type=None):\n"
    "  if isinstance(x, Tuple):\n"
    "    return torch._transformer_encoder_layer_fwd(x[0], embed_dim, num_heads, qkv_weight,\n"
    "      qkv_bias, proj_weight, proj_bias, use_gelu, norm_first, eps, weight_1, bias_1,\n"
    "      weight_2, bias_2, ffn_weight_1, ffn_bias_1, ffn_weight_2, ffn_bias_2, x[1], 1), x[1]\n"
    "  y = x\n"
    "  if norm_first:\n"
    "    y = torch.layer_norm(x, [embed_dim], weight_1, bias_1, eps)\n"
    "  x = torch.add(x, torch._native_multi_head_attention(y, y, y, embed_dim, num_heads,\n"
    "    qkv_weight, qkv_bias, proj_weight, proj_bias, mask, False, True, mask_type)[0])\n"
    "  if norm_first:\n"
    "    y = torch.layer_norm(x, [embed_dim], weight_2, bias_2, eps)\n"
    "  else:\n"
    "    x = torch.layer_norm(x, [embed_dim], weight_1, bias_1, eps)\n"
    "    y = x\n"
    "  y = torch.linear(y, ffn_weight_1, ffn_bias_1)\n"
    "  if use_gelu:\n"
    "    y = torch.gelu(y)\n"
    "  else:\n"
    "    y = torch.relu(y)\n"
    "  x = torch.add(x, torch.linear(y, ffn_weight_2, ffn_bias_2))\n"
    "  if norm_first:\n"
    "    return x\n"
    "  return torch.layer_norm(x, [embed_dim], weight_2, bias_2, eps)\n",
};
