/* /predictions for detectors and segmenters, against transformers' pipelines. */
#include "engine/core/text/base64.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#define DETR(name) (SOURCE_DIR "/tests/data/models/served/" name)
#define EXPORTED(name) (SOURCE_DIR "/tests/data/regions/models/" name)

enum {
    /* Those of the picture when it is upright, as its EXIF data turns it. */
    PICTURE_HEIGHT = 20,
    PICTURE_WIDTH = 37,
};

TestSuite(boxes_and_masks, .fini = scratch_remove);

static const struct response *send_file(const char *path, const char *name)
{
    struct request request = {.path = path};
    char *file =
        read_file(source_path("tests/data/images/files/%s", name).text, &request.body_bytes);
    request.body = file;
    const struct response *response = fetch(request);
    free(file);
    return response;
}

/* The rows of a mask, as the recorded cases have them. */
static json_t *draw_mask(const char *base64)
{
    struct base64_decoder decoder = {.bytes = malloc(strlen(base64))};
    cr_assert(base64_decode(&decoder, span_of(base64)));
    png_image image = {.version = PNG_IMAGE_VERSION};
    cr_assert(png_image_begin_read_from_memory(&image, decoder.bytes, decoder.size_bytes));
    cr_assert_eq(image.format, PNG_FORMAT_GRAY);
    cr_assert(image.height == PICTURE_HEIGHT && image.width == PICTURE_WIDTH);
    uint8_t pixels[PICTURE_HEIGHT][PICTURE_WIDTH];
    cr_assert(png_image_finish_read(&image, NULL, pixels, 0, NULL));
    free(decoder.bytes);
    json_t *rows = json_array();
    for (int y = 0; y < PICTURE_HEIGHT; y++) {
        char row[PICTURE_WIDTH];
        for (int x = 0; x < PICTURE_WIDTH; x++) {
            row[x] = pixels[y][x] == UINT8_MAX ? '#' : pixels[y][x] == 0 ? '.' : '?';
        }
        json_array_append_new(rows, json_stringn(row, sizeof row));
    }
    return rows;
}

static const json_t *find_in_picture(const char *path)
{
    const struct response *response = send_file(path, "turned.png");
    cr_assert_eq(response->status, 200, "%s: %s", path, response->body);
    for (size_t i = 0; i < json_array_size(response->json); i++) {
        json_t *item = json_array_get(response->json, i);
        if (json_object_get(item, "mask")) {
            json_object_set_new(item, "mask", draw_mask(text_at(item, "mask")));
        }
    }
    return response->json;
}

Test(boxes_and_masks, are_those_of_the_pipelines)
{
    json_t *cases = json_load_file(source_path("tests/data/regions/cases.json").text, 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    SERVE(DETR("detr"), DETR("rt_detr"), DETR("detr_segmentation"), EXPORTED(""));
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *recorded = json_array_get(cases, i);
        expect_close_json(find_in_picture(text_at(recorded, "path")),
                          json_object_get(recorded, "reply"));
    }
    json_decref(cases);
    expect_error(send_file("/predictions/detr?threshold=2", "turned.png"), 400, "invalid_argument",
                 "threshold");
    expect_error(send_file("/predictions/segmenter?subtask=panoptic", "turned.png"), 400,
                 "invalid_argument", "semantic");
    server_stop();
}

/* The crop shows columns 8 to 28 of the picture, and all its rows. */
Test(boxes_and_masks, stay_within_what_a_crop_showed)
{
    struct path folder = copy_fixture("detr_segmentation");
    update_json(folder, "brine.json",
                "{'preprocessing': {'size': 20, 'crop': 20, 'mean': 0.5, 'std': 0.5}}");
    SERVE(folder.text);
    const json_t *masks = find_in_picture("/predictions/detr_segmentation?subtask=semantic");
    for (int x = 0; x < PICTURE_WIDTH; x++) {
        int owner_count = 0;
        for (size_t i = 0; i < json_array_size(masks); i++) {
            const json_t *rows = json_object_get(json_array_get(masks, i), "mask");
            owner_count += json_string_value(json_array_get(rows, 0))[x] == '#';
        }
        cr_expect_eq(owner_count, x >= 8 && x < 28, "column %d", x);
    }
    server_stop();
}

Test(boxes_and_masks, need_to_know_what_the_outputs_mean)
{
    struct path unknown = copy_model(EXPORTED("detector"), "unknown");
    update_json(unknown, "preprocessor_config.json",
                "{'image_processor_type': 'ViTImageProcessor', 'do_pad': null, 'format': null, "
                "'do_convert_annotations': null}");
    struct path miscounted = copy_model(EXPORTED("detector"), "miscounted");
    update_json(miscounted, "preprocessor_config.json",
                "{'image_processor_type': 'DetrImageProcessor'}");
    struct path unlabelled = copy_model(EXPORTED("segmenter"), "unlabelled");
    cr_assert_eq(remove(path_in(unlabelled, "labels.txt").text), 0);
    struct path padded = copy_fixture("detr");
    update_json(padded, "preprocessor_config.json", "{'pad_size': {'height': 64, 'width': 64}}");
    SERVE(unknown.text, miscounted.text, unlabelled.text, padded.text);
    cr_expect(json_object_get(find_in_picture("/predictions/unknown"), "pred_boxes"));
    cr_expect(json_object_get(find_in_picture("/predictions/unlabelled"), "output"));
    expect_error(send_file("/predictions/miscounted", "turned.png"), 422, "unsupported_operation",
                 "4 labels for 3 classes");
    expect_error(send_file("/predictions/detr", "turned.png"), 422, "unsupported_operation",
                 "pad_size");
    server_stop();
}
