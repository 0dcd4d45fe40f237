#include "api/grpc/typed_contents.h"

struct typed_list {
    const char *name;
    uint32_t number;
    enum wire_type type;
    enum dtype dtype; /* of the list itself, which may be wider than the tensor's */
};

static const struct typed_list bool_list = {"bool_contents", 1, WIRE_VARINT, DTYPE_BOOL};
static const struct typed_list int_list = {"int_contents", 2, WIRE_VARINT, DTYPE_INT32};
static const struct typed_list int64_list = {"int64_contents", 3, WIRE_VARINT, DTYPE_INT64};
static const struct typed_list uint_list = {"uint_contents", 4, WIRE_VARINT, DTYPE_UINT32};
static const struct typed_list uint64_list = {"uint64_contents", 5, WIRE_VARINT, DTYPE_UINT64};
static const struct typed_list fp32_list = {"fp32_contents", 6, WIRE_FIXED32, DTYPE_FP32};
static const struct typed_list fp64_list = {"fp64_contents", 7, WIRE_FIXED64, DTYPE_FP64};

static const struct typed_list *const lists[DTYPE_COUNT] = {
    [DTYPE_BOOL] = &bool_list,   [DTYPE_INT8] = &int_list,    [DTYPE_INT16] = &int_list,
    [DTYPE_INT32] = &int_list,   [DTYPE_INT64] = &int64_list, [DTYPE_UINT8] = &uint_list,
    [DTYPE_UINT16] = &uint_list, [DTYPE_UINT32] = &uint_list, [DTYPE_UINT64] = &uint64_list,
    [DTYPE_FP32] = &fp32_list,   [DTYPE_FP64] = &fp64_list,
};

/* A list may come in many runs, each packed or of one element. */
struct list_reader {
    const struct input_layout *layout;
    const struct typed_list *list;
    int64_t element_count;
    size_t run_count;
    struct span last_run;
    char *target; /* NULL while the elements are only counted */
};

static bool take_element(const struct typed_list *list, struct span *run, any_element *value)
{
    size_t size_bytes = dtype_size_bytes(list->dtype);
    uint64_t bits = 0; /* little-endian, so its first bytes are the narrower numbers */
    if (list->type != WIRE_VARINT) {
        memcpy(&bits, run->bytes, size_bytes);
        *run = span_after(*run, size_bytes);
    } else if (!proto_take_varint(run, &bits)) {
        return false;
    }
    *value = list == &bool_list ? bits != 0 : any_element_read(list->dtype, &bits);
    return true;
}

static bool refuse_malformed(struct error *error)
{
    return FAIL(error, ERROR_INVALID_ARGUMENT, "'contents' is not a valid InferTensorContents");
}

static bool read_run(struct list_reader *reader, struct span run, struct error *error)
{
    const struct typed_list *list = reader->list;
    reader->run_count++;
    reader->last_run = run;
    if (list->type != WIRE_VARINT && !reader->target) {
        size_t element_bytes = dtype_size_bytes(list->dtype);
        reader->element_count += (int64_t)(run.size_bytes / element_bytes);
        return run.size_bytes % element_bytes == 0 || refuse_malformed(error);
    }
    size_t stored_bytes = dtype_size_bytes(reader->layout->model_dtype);
    for (any_element value; run.size_bytes > 0; reader->element_count++) {
        int64_t index = reader->element_count;
        if (!take_element(list, &run, &value)) {
            return refuse_malformed(error);
        }
        if (reader->target && !input_store_element(reader->layout, index, value,
                                                   reader->target + index * stored_bytes, error)) {
            return false;
        }
    }
    return true;
}

static bool read_part(struct list_reader *reader, struct span contents, struct error *error)
{
    const struct typed_list *list = reader->list;
    for (struct proto_field field; proto_take_field(&contents, &field);) {
        if (field.number != list->number) {
            return FAIL(error, ERROR_INVALID_ARGUMENT, "the elements of %s belong in '%s' alone",
                        dtype_name(reader->layout->sent_dtype), list->name);
        }
        if (field.type != WIRE_DELIMITED && field.type != list->type) {
            return refuse_malformed(error);
        }
        if (!read_run(reader, field.bytes, error)) {
            return false;
        }
    }
    return contents.size_bytes == 0 || refuse_malformed(error);
}

static bool read_parts(struct list_reader *reader, struct span input, uint32_t number,
                       struct error *error)
{
    reader->element_count = 0;
    PROTO_FOR_EACH (field, input) {
        if (field.number == number && !read_part(reader, field.bytes, error)) {
            return false;
        }
    }
    return true;
}

bool typed_contents_read(const struct input_layout *layout, struct span input, uint32_t number,
                         struct buffer *holder, struct tensor *tensor, struct error *error)
{
    struct list_reader reader = {.layout = layout, .list = lists[layout->sent_dtype]};
    if (!reader.list) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "'contents' has no list for %s: use 'raw_input_contents'",
                    dtype_name(layout->sent_dtype));
    }
    size_t sent_bytes = dtype_size_bytes(layout->sent_dtype);
    if (!read_parts(&reader, input, number, error) ||
        !input_check_size(layout, (size_t)reader.element_count * sent_bytes, error)) {
        return false;
    }
    if (reader.list->type != WIRE_VARINT && reader.run_count == 1) {
        return input_from_binary(layout, reader.last_run.bytes, reader.last_run.size_bytes, holder,
                                 tensor, error);
    }
    if (!TENSOR_CREATE(tensor, layout->model_dtype, layout->shape, "an input", error)) {
        return false;
    }
    reader.target = tensor_data(tensor);
    return read_parts(&reader, input, number, error);
}
