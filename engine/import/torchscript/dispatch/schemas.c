#include "engine/import/torchscript/dispatch/schemas.h"

#include "engine/import/aten/lowering_table.h"

#include <string.h>

/* The positional parameters of ATen's operators. Overloads are parted by " | ", and the first that
 * fits counts. Where a type tells them apart, it follows a colon: T for a tensor, i for an integer,
 * b for a bool, L for a list or None, and D for a device or None. ">2" gives a number of results.
 */
struct schema {
    const char *names;
    const char *overloads;
};

static const char usual_overloads[] = "self other";

static const struct schema schemas[] = {
    {"add|sub|subtract|rsub", "self other alpha"},
    {"pow", "self exponent"},
    {"logit", "self eps"},
    {"clamp|clip|clamp_min", "self min max"},
    {"clamp_max", "self max"},
    {"lerp", "self end weight"},
    {"addcmul|addcdiv", "self tensor1 tensor2"},
    {"nan_to_num", "self nan posinf neginf"},
    {"where", "condition self other"},
    {"masked_fill", "self mask value"},
    {"tril|triu", "self diagonal"},

    {"leaky_relu", "self negative_slope"},
    {"softplus", "self beta threshold"},
    {"hardtanh", "self min_val max_val"},
    {"elu", "self alpha scale input_scale"},
    {"celu", "self alpha"},
    {"prelu", "self weight"},
    {"threshold", "self threshold value"},
    {"hardshrink|softshrink", "self lambd"},
    {"softmax|log_softmax|_safe_softmax", "self dim dtype"},
    {"_softmax|_log_softmax", "self dim half_to_float"},
    {"dropout|feature_dropout|alpha_dropout|feature_alpha_dropout", "input p train"},
    {"native_dropout", "input p train>2"},

    {"to", "self dtype:i non_blocking copy memory_format | self other:T non_blocking copy "
           "memory_format | self device:D dtype non_blocking copy memory_format | self "
           "non_blocking:b copy"},
    {"view|_unsafe_view|expand|broadcast_to|new_empty|new_ones|new_zeros", "self size:L"},
    {"prims.convert_element_type", "self dtype"},
    {"reshape", "self shape"},
    {"flatten", "self start_dim end_dim"},
    {"unflatten", "self dim sizes"},
    {"sym_size|squeeze|unsqueeze|unbind|glu|count_nonzero|cumsum|cumprod", "self dim"},
    {"permute|flip|tile", "self dims"},
    {"transpose|swapdims|swapaxes", "self dim0 dim1"},
    {"movedim|moveaxis", "self source destination"},
    {"slice", "self dim start end step"},
    {"narrow", "self dim start length"},
    {"select|gather|index_select", "self dim index"},
    {"split|unsafe_split|split_with_sizes", "self split_size dim"},
    {"chunk|unsafe_chunk", "self chunks dim"},
    {"unfold", "self dimension size step"},
    {"diagonal", "self offset dim1 dim2"},
    {"as_strided", "self size stride storage_offset"},
    {"as_strided_scatter", "self src size stride storage_offset"},
    {"slice_scatter", "self src dim start end step"},
    {"select_scatter", "self src dim index"},
    {"diagonal_scatter", "self src offset dim1 dim2"},

    {"zeros|ones|empty", "size"},
    {"empty_strided", "size stride"},
    {"empty_permuted", "size physical_layout"},
    {"full", "size fill_value"},
    {"full_like|fill", "self fill_value"},
    {"new_full", "self size fill_value"},
    {"copy", "self src non_blocking"},
    {"scalar_tensor", "s"},
    {"arange", "end | start end step"},
    {"linspace", "start end steps"},
    {"eye", "n m"},
    {"meshgrid", "tensors"},

    {"cat|concat|concatenate|stack", "tensors dim"},
    {"repeat", "self repeats"},
    {"repeat_interleave", "self repeats dim"},
    {"roll", "self shifts dims"},
    {"pad", "self pad mode value"},
    {"constant_pad_nd", "self pad value"},
    {"reflection_pad1d|reflection_pad2d|reflection_pad3d|replication_pad1d|replication_pad2d|"
     "replication_pad3d",
     "self padding"},

    {"embedding", "weight indices padding_idx scale_grad_by_freq sparse"},
    {"embedding_bag|_embedding_bag|_embedding_bag_forward_only",
     "weight indices offsets scale_grad_by_freq mode sparse per_sample_weights "
     "include_last_offset padding_idx>4"},
    {"index|_unsafe_index", "self indices"},
    {"index_put|_unsafe_index_put", "self indices values accumulate"},
    {"take_along_dim", "self indices dim"},
    {"scatter|scatter_add", "self dim index src"},
    {"index_add|index_copy", "self dim index source"},
    {"index_fill", "self dim index value"},
    {"one_hot", "self num_classes"},

    {"sum|prod|mean|amax|amin|argmax|argmin|any|all|logsumexp", "self dim keepdim"},
    {"max|min", "self other:T | self dim keepdim>2"},
    {"var|std", "self unbiased:b | self dim unbiased keepdim"},
    {"var_mean|std_mean", "self unbiased:b>2 | self dim unbiased keepdim>2"},
    {"linalg_vector_norm|linalg_norm", "self ord dim keepdim"},
    {"prims.sum|prims.var", "self dims correction"},
    {"norm", "self p dim keepdim"},
    {"cosine_similarity", "x1 x2 dim eps"},
    {"cdist|_cdist_forward", "x1 x2 p compute_mode"},
    {"diff", "self n dim prepend append"},
    {"sort", "self dim descending>2"},
    {"argsort", "self dim descending"},
    {"topk", "self k dim largest sorted>2"},

    {"batch_norm",
     "input weight bias running_mean running_var training momentum eps cudnn_enabled"},
    {"native_batch_norm|_native_batch_norm_legit",
     "input weight bias training:b momentum eps>3 | input weight bias running_mean running_var "
     "training momentum eps>3"},
    {"_native_batch_norm_legit_functional",
     "input weight bias running_mean running_var training momentum eps>5"},
    {"_native_batch_norm_legit_no_training",
     "input weight bias running_mean running_var momentum eps>3"},
    {"instance_norm",
     "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled"},
    {"group_norm", "input num_groups weight bias eps cudnn_enabled"},
    {"native_group_norm", "input weight bias N C HxW group eps>3"},
    {"layer_norm", "input normalized_shape weight bias eps cudnn_enable"},
    {"native_layer_norm", "input normalized_shape weight bias eps>3"},
    {"rms_norm", "input normalized_shape weight eps"},
    {"_weight_norm", "v g dim"},
    {"_weight_norm_interface", "v g dim>2"},

    {"linear", "input weight bias"},
    {"addmm|addmv|baddbmm", "self mat1 mat2"},
    {"outer", "self vec2"},
    {"bilinear", "input1 input2 weight bias"},
    {"_trilinear", "i1 i2 i3 expand1 expand2 expand3 sumdim unroll_dim"},
    {"einsum", "equation tensors"},
    {"scaled_dot_product_attention", "query key value attn_mask dropout_p is_causal"},

    {"conv1d|conv2d|conv3d", "input weight bias stride padding dilation groups"},
    {"conv_transpose1d|conv_transpose2d|conv_transpose3d",
     "input weight bias stride padding output_padding groups dilation"},
    {"convolution", "input weight bias stride padding dilation transposed output_padding groups"},
    {"im2col", "self kernel_size dilation padding stride"},

    {"max_pool1d|max_pool2d|max_pool3d", "self kernel_size stride padding dilation ceil_mode"},
    {"max_pool1d_with_indices|max_pool2d_with_indices|max_pool3d_with_indices",
     "self kernel_size stride padding dilation ceil_mode>2"},
    {"avg_pool1d|avg_pool2d|avg_pool3d",
     "self kernel_size stride padding ceil_mode count_include_pad divisor_override"},
    {"adaptive_max_pool1d|adaptive_max_pool2d|adaptive_max_pool3d", "self output_size>2"},
    {"adaptive_avg_pool1d|adaptive_avg_pool2d|adaptive_avg_pool3d|_adaptive_avg_pool2d|"
     "_adaptive_avg_pool3d",
     "self output_size"},

    {"upsample_nearest1d|_upsample_nearest_exact1d",
     "self output_size scale_factors:L | self output_size scales"},
    {"upsample_nearest2d|_upsample_nearest_exact2d",
     "self output_size scale_factors:L | self output_size scales_h scales_w"},
    {"upsample_nearest3d|_upsample_nearest_exact3d",
     "self output_size scale_factors:L | self output_size scales_d scales_h scales_w"},
    {"upsample_linear1d",
     "self output_size align_corners scale_factors:L | self output_size align_corners scales"},
    {"upsample_bilinear2d|upsample_bicubic2d|_upsample_bilinear2d_aa|_upsample_bicubic2d_aa",
     "self output_size align_corners scale_factors:L | self output_size align_corners scales_h "
     "scales_w"},
    {"upsample_trilinear3d", "self output_size align_corners scale_factors:L | self output_size "
                             "align_corners scales_d scales_h scales_w"},
    {"grid_sampler|grid_sampler_2d", "input grid interpolation_mode padding_mode align_corners"},
    {"pixel_shuffle", "self upscale_factor"},
    {"pixel_unshuffle", "self downscale_factor"},
    {"channel_shuffle", "self groups"},

    {"lstm", "input hx params has_biases:b num_layers dropout train bidirectional batch_first>3"},
    {"gru|rnn_tanh|rnn_relu",
     "input hx params has_biases:b num_layers dropout train bidirectional batch_first>2"},
    {"lstm_cell", "input hx w_ih w_hh b_ih b_hh>2"},
    {"gru_cell|rnn_tanh_cell|rnn_relu_cell", "input hx w_ih w_hh b_ih b_hh"},

    {"_assert_scalar|_assert_async", "self assert_msg>0"},
};

static bool is_of_type(struct datum value, char type)
{
    switch (type) {
    case 'T':
        return value.kind == DATUM_TENSOR;
    case 'i':
        return value.kind == DATUM_INTEGER;
    case 'b':
        return value.kind == DATUM_BOOL;
    case 'L':
        return value.kind == DATUM_LIST || value.kind == DATUM_NONE;
    default:
        return value.kind == DATUM_DEVICE || value.kind == DATUM_NONE;
    }
}

/* Names the positional arguments after the overload that `text` begins with, if it takes them. */
static bool name_arguments(struct evaluation *evaluation, const char *text,
                           struct call_arguments arguments, struct collection_item *named)
{
    for (size_t i = 0; i < arguments.count; i++) {
        named[i] = arguments.items[i];
        if (named[i].key.kind != DATUM_NONE) {
            continue;
        }
        size_t length = strcspn(text, " :>|");
        if (length == 0 || (text[length] == ':' && !is_of_type(named[i].value, text[length + 1]))) {
            return false;
        }
        char *name = EVALUATION_NEW(evaluation, char, length + 1);
        named[i].key = datum_of_text(name ? memcpy(name, text, length) : "");
        text += strcspn(text, " ");
        text += *text == ' ';
    }
    return true;
}

struct call_arguments resolve_overload(struct evaluation *evaluation, const char *name,
                                       struct call_arguments arguments, size_t *result_count)
{
    const char *text = usual_overloads;
    for (size_t i = 0; i < COUNT_OF(schemas) && text == usual_overloads; i++) {
        text =
            aten_names_include(schemas[i].names, name, strlen(name)) ? schemas[i].overloads : text;
    }
    struct collection_item *named =
        EVALUATION_NEW(evaluation, struct collection_item, arguments.count);
    while (named && !name_arguments(evaluation, text, arguments, named)) {
        text = strchr(text, '|');
        if (!text) {
            UNSUPPORTED(evaluation->ir, "Brine does not run %s with these arguments", name);
            return (struct call_arguments){0};
        }
        text += strlen("| ");
    }
    text += strcspn(text, ">|");
    *result_count = *text == '>' ? (size_t)(text[1] - '0') : 1;
    return (struct call_arguments){named, evaluation->ir->failed ? 0 : arguments.count};
}
