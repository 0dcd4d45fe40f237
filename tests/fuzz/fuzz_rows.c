/* The rows of a tabular model, in CSV or JSON. */
#include "api/tasks/rows/csv_rows.h"
#include "api/tasks/rows/json_rows.h"
#include "engine/prep/stages.h"
#include "tests/fuzz/target.h"

#include <math.h>
#include <stdlib.h>

#define COLUMNS                                                                               \
    "[{\"name\": \"spend €/month\", \"scale\": 0.001, \"missing\": 0},"                     \
    " {\"name\": \"plan\", \"categories\": [\"basic\", \"plus\", \"pro\", 1], \"drop\": 1}, " \
    " {\"name\": \"city\", \"categories\": [\"The \\\"Hub\\\"\", null], \"unknown\": 0}]"

static const struct prep *tabular_prep(void)
{
    static struct model_definition definition = {
        .signature = {.inputs = {{"x", DTYPE_FP32, .shape = {2, {FREE_DIMENSION, 6}}}},
                      .input_count = 1}};
    static struct prep prep = {&definition, TAKES_ROWS, .adapter = &row_adapter};
    if (!prep.columns) {
        struct error error;
        json_t *setting = json_loads(COLUMNS, 0, NULL);
        prep.columns = columns_read(setting, &definition, &error);
        REQUIRE(prep.columns);
        json_decref(setting);
    }
    return &prep;
}

static void check_features(struct prediction *prediction)
{
    struct tensor features = {0};
    struct error error;
    struct batching batching = {.max_batch_size = MAX_ROW_COUNT};
    REQUIRE(prediction_next_part(prediction, batching, &features, &error));
    REQUIRE((size_t)features.shape.dims[0] == table_row_count(prediction));
    for (int64_t i = 0; i < shape_element_count(&features.shape); i++) {
        REQUIRE(isfinite(((const float *)tensor_data(&features))[i]));
    }
    tensor_release(&features);
}

/* `brine predict` pairs answers with lines by counting the records by itself. */
static size_t count_records(struct prediction *prediction, struct span text)
{
    struct csv_header header;
    struct error error;
    REQUIRE(csv_header_read(text, prediction->prep->columns, &prediction->region, &header, &error));
    size_t count = 0;
    for (; csv_find_record(&header.rows); count++) {
        REQUIRE(csv_skip_record(&header.rows) != CSV_OPEN_QUOTE);
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    uint8_t *copy = exact_copy(data, size_bytes);
    struct span text = span_at(copy, size_bytes);
    for (int is_json = 0; is_json <= 1; is_json++) {
        struct prediction prediction = {.prep = tabular_prep()};
        struct json_rows rows;
        struct error error = {0};
        if (is_json ? json_rows_add(&prediction, text, NULL, &rows, &error)
                    : csv_rows_add(&prediction, &(struct upload){text, SPAN("")}, &error)) {
            REQUIRE(is_json || count_records(&prediction, text) == table_row_count(&prediction));
            check_features(&prediction);
        } else {
            require_refusal(&error);
        }
        prediction_release(&prediction);
    }
    require_no_buffers();
    free(copy);
    return 0;
}
