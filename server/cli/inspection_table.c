/* `brine inspect` for people. Text from the file is escaped, so it cannot drive the terminal. */
#include "api/tensor_json/input_data.h"
#include "api/wire/escape.h"
#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "engine/core/text/utf8.h"
#include "server/cli/inspection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum column {
    COLUMN_NAME,
    COLUMN_DTYPE,
    COLUMN_SHAPE,
    COLUMN_STRIDE,
    COLUMN_OFFSET,
    COLUMN_STORAGE_SIZE,
    COLUMN_PATH,
    COLUMN_SUM, /* from here on with --stats only */
    COLUMN_MIN,
    COLUMN_MAX,
    COLUMN_NAN_COUNT,
    COLUMN_FIRST,
    COLUMN_COUNT,
};

enum {
    CELL_BYTES = 512,
    MAX_COLUMN_WIDTH = 80 /* a longer cell pushes only its own row out of line */
};

struct row {
    char cells[COLUMN_COUNT][CELL_BYTES];
};

static const struct row heading = {{"NAME", "DTYPE", "SHAPE", "STRIDE", "OFFSET", "STORAGE", "PATH",
                                    "SUM", "MIN", "MAX", "NAN", "FIRST"}};

static void add_element(char cell[CELL_BYTES], enum dtype dtype, const void *element)
{
    if (element) {
        text_append(cell, CELL_BYTES, dtype_is_float(dtype) ? "%.5Lg" : "%.0Lf",
                    any_element_read(dtype, element));
    } else {
        text_append(cell, CELL_BYTES, "-");
    }
}

static void fill_stats(struct row *row, enum dtype dtype, const struct tensor_stats *stats)
{
    if (stats->has_totals) {
        APPEND(row->cells[COLUMN_SUM], "%.7g", stats->sum);
        add_element(row->cells[COLUMN_MIN], dtype, stats->min);
        add_element(row->cells[COLUMN_MAX], dtype, stats->max);
        APPEND(row->cells[COLUMN_NAN_COUNT], "%" PRId64, stats->nan_count);
    }
    for (int i = 0; i < stats->first_count; i++) {
        APPEND(row->cells[COLUMN_FIRST], "%s", i > 0 ? " " : "");
        add_element(row->cells[COLUMN_FIRST], dtype, stats->first[i]);
    }
}

static void fill_row(struct row *row, const struct inspection *inspection, size_t index)
{
    const struct checkpoint_tensor *named = &inspection->checkpoint->tensors[index];
    const struct tensor *tensor = &named->tensor;
    struct shape strides = {.rank = tensor->shape.rank};
    memcpy(strides.dims, tensor->strides, sizeof strides.dims);

    *row = (struct row){0};
    escape_text(row->cells[COLUMN_NAME], CELL_BYTES, named->name, ESCAPE_FOR_DISPLAY);
    escape_text(row->cells[COLUMN_PATH], CELL_BYTES, named->storage_path, ESCAPE_FOR_DISPLAY);
    APPEND(row->cells[COLUMN_DTYPE], "%s", dtype_name(named->saved_dtype));
    APPEND(row->cells[COLUMN_SHAPE], "%s", shape_text(&tensor->shape).text);
    APPEND(row->cells[COLUMN_STRIDE], "%s", shape_text(&strides).text);
    APPEND(row->cells[COLUMN_OFFSET], "%" PRId64, tensor->offset);
    APPEND(row->cells[COLUMN_STORAGE_SIZE], "%" PRId64, named->storage_element_count);
    if (inspection->stats) {
        fill_stats(row, named->saved_dtype, &inspection->stats[index]);
    }
}

static int character_count(const char *utf8)
{
    return (int)utf8_count(span_of(utf8));
}

static void widen_columns(int *widths, const struct row *row)
{
    for (int column = 0; column < COLUMN_COUNT; column++) {
        int width = character_count(row->cells[column]);
        if (width > widths[column] && width <= MAX_COLUMN_WIDTH) {
            widths[column] = width;
        }
    }
}

static void print_row(const struct row *row, const int *widths, int column_count)
{
    for (int column = 0; column < column_count - 1; column++) {
        int padding = widths[column] - character_count(row->cells[column]);
        printf("%s%*s  ", row->cells[column], padding > 0 ? padding : 0, "");
    }
    puts(row->cells[column_count - 1]);
}

static void print_tensors(const struct inspection *inspection)
{
    const struct checkpoint *checkpoint = inspection->checkpoint;
    int column_count = inspection->stats ? COLUMN_COUNT : COLUMN_SUM;
    int widths[COLUMN_COUNT] = {0};
    struct row row;
    widen_columns(widths, &heading);
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        fill_row(&row, inspection, i);
        widen_columns(widths, &row);
    }
    print_row(&heading, widths, column_count);
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        fill_row(&row, inspection, i);
        print_row(&row, widths, column_count);
    }
    printf("\nTensors: %zu, in %s\n", checkpoint->tensor_count,
           size_text(checkpoint->storage_bytes).text);
}

static void print_escaped(const char *before, const char *text, const char *after)
{
    char escaped[4096];
    escape_text(escaped, sizeof escaped, text, ESCAPE_FOR_DISPLAY);
    printf("%s%s%s", before, escaped, after);
}

static void print_signature(const char *label, const struct tensor_signature *tensors, size_t count)
{
    for (const struct tensor_signature *tensor = tensors; tensor < tensors + count; tensor++) {
        print_escaped(label, tensor->name, " ");
        printf("%s %s%s\n", dtype_name(tensor->dtype), shape_text(&tensor->shape).text,
               tensor->is_optional ? " (optional)" : "");
    }
}

static void print_version(const char *prefix, const struct model_location *location)
{
    printf("%s%s", prefix, location->version);
    if (location->traffic_percent > 0 && location->traffic_percent < 100) {
        printf(" (%g%% of requests)", location->traffic_percent);
    }
}

static void print_versions(const struct model_locations *versions)
{
    const struct model_location *usual = default_location(versions->items, versions->count);
    if (!usual->has_version_folder) {
        return;
    }
    print_version("Version: ", usual);
    const char *prefix = "; also served: ";
    for (size_t i = 0; i < versions->count; i++) {
        if (&versions->items[i] != usual) {
            print_version(prefix, &versions->items[i]);
            prefix = ", ";
        }
    }
    putchar('\n');
}

static void print_refusal(const struct error *refusal)
{
    print_escaped("No model can be served: ", refusal->message, "\n");
    if (refusal->advice) {
        printf("\n%s\n", refusal->advice);
    }
}

void inspection_print_table(const struct inspection *inspection)
{
    print_tensors(inspection);
    const struct model_definition *definition = inspection->definition;
    if (!definition) {
        print_refusal(&inspection->refusal);
        return;
    }
    const struct model_signature *signature = &definition->signature;
    print_escaped("Model:   ", inspection->versions->items[0].name, ", ");
    print_escaped("", definition->architecture, "\n");
    print_versions(inspection->versions);
    print_signature("Input:   ", signature->inputs, signature->input_count);
    print_signature("Output:  ", signature->outputs, signature->output_count);
    printf("Labels:  %zu\n", definition->label_count);
    for (size_t i = 0; i < definition->note_count; i++) {
        print_escaped("Note:    ", definition->notes[i], "\n");
    }
}
