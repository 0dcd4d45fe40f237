#include "engine/core/allocate.h"
#include "tests/checkpoint/samples.h"

#include <criterion/criterion.h>

TestSuite(zip, .fini = scratch_remove);

enum {
    ENCRYPTED_FLAG = 1,
    DEFLATE_METHOD = 8,
    BZIP2_METHOD = 12,
};

#define BIG_ENDIAN_ONE_TO_FOUR "\x3f\x80\0\0\x40\0\0\0\x40\x40\0\0\x40\x80\0\0"

/* A checkpoint of one tensor, whose storage is `storage` or which has `extra` beside it. */
static struct path write_with(struct zip_member storage, struct zip_member extra)
{
    storage.name = "m/data/0";
    if (!storage.content.bytes) {
        storage.content = SPAN(BIG_ENDIAN_ONE_TO_FOUR);
    }
    return write_zip((struct zip_member[]){
        {"m/data.pkl", .content = SPAN(PICKLE(VECTOR))},
        storage,
        extra,
        {0},
    });
}

static struct path write_with_extra(const char *name, struct span content)
{
    return write_with((struct zip_member){0}, (struct zip_member){name, .content = content});
}

Test(zip, big_endian_data_is_swapped)
{
    struct checkpoint *checkpoint = open_or_fail(write_with_extra("m/byteorder", SPAN("big")));
    ASSERT_FLOATS(&checkpoint->tensors[0], "", 1, 2, 3, 4);
    checkpoint_destroy(checkpoint);
    assert_refused(write_with_extra("m/byteorder", SPAN("little-ish")), ERROR_INVALID_CHECKPOINT,
                   "byte order");
}

Test(zip, the_folder_may_be_left_out)
{
    struct checkpoint *checkpoint = open_or_fail(write_zip((struct zip_member[]){
        {"data/0", .content = SPAN(BIG_ENDIAN_ONE_TO_FOUR)},
        {"data.pkl", .content = SPAN(PICKLE(VECTOR))},
        {0},
    }));
    cr_assert_str_eq(checkpoint->tensors[0].storage_path, "data/0");
    checkpoint_destroy(checkpoint);
}

Test(zip, damaged_storages_are_refused)
{
    /* Deflate streams of one stored block, with 4 and with 17 bytes. */
    struct span too_short = SPAN("\1\4\0\xfb\xff....");
    struct span too_long = SPAN("\1\x11\0\xee\xff.................");
    const struct {
        struct zip_member storage;
        const char *words;
    } cases[] = {
        {{.checksum_error = 1}, "m/data/0: the zip archive is damaged (CRC error)"},
        {{.flags = ENCRYPTED_FLAG}, "encrypted"},
        {{.method = BZIP2_METHOD}, "compression method 12"},
        {{.claimed_size_bytes = 1000}, "does not hold"},
        {{.method = DEFLATE_METHOD}, "damaged"},
        {{.content = too_short, .method = DEFLATE_METHOD, .claimed_size_bytes = 16}, "damaged"},
        {{.content = too_long, .method = DEFLATE_METHOD, .claimed_size_bytes = 16}, "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(write_with(cases[i].storage, (struct zip_member){0}),
                       ERROR_INVALID_CHECKPOINT, cases[i].words);
    }
}

Test(zip, the_pickle_is_verified_too)
{
    struct path path = write_zip((struct zip_member[]){
        {"m/data.pkl", SPAN(PICKLE("}")), .checksum_error = 1},
        {0},
    });
    assert_refused(path, ERROR_INVALID_CHECKPOINT, "CRC");
}

Test(zip, two_checkpoints_in_one_zip_are_refused)
{
    assert_refused(write_with_extra("n/data.pkl", SPAN(PICKLE("}"))), ERROR_INVALID_CHECKPOINT,
                   "m/data.pkl and n/data.pkl");
}

Test(zip, pytorch_programs_are_named)
{
    static const char *const cases[][2] = {
        {"MAR-INF/MANIFEST.json", "TorchServe archive"},
        {"m/.data/extern_modules", "torch.package"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(write_with_extra(cases[i][0], SPAN("")), ERROR_UNSUPPORTED_OPERATION,
                       cases[i][1]);
    }
}

Test(zip, other_zips_are_named)
{
    static const char *const cases[][2] = {
        {"arr_0.npy", ".npz"},           {"model.weights.h5", "Keras"},
        {"release/best.pt", "unzip it"}, {"notes.txt", "no data.pkl"},
        {NULL, "no data.pkl"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct path path =
            write_zip((struct zip_member[]){{cases[i][0], .content = SPAN("x")}, {0}});
        assert_refused(path, ERROR_INVALID_CHECKPOINT, cases[i][1]);
    }
}

#define LARGE_VECTOR(key) TENSOR(STORAGE("FloatStorage", key, 1100000), 0, INT(1100000), INT(1))

/* Over 16 MiB, a second thread reads some of the storages. */
Test(zip, large_storages_get_their_own_bytes_and_checksums)
{
    enum {
        LENGTH = 1100000
    };
    static float numbers[LENGTH + 3];
    for (int i = 0; i < LENGTH + 3; i++) {
        numbers[i] = (float)i;
    }
    struct zip_member members[6] = {
        {"m/data.pkl", .content = SPAN(PICKLE(LIST(LARGE_VECTOR("0") LARGE_VECTOR("1")
                                                       LARGE_VECTOR("2") LARGE_VECTOR("3"))))},
    };
    const char *names[] = {"m/data/0", "m/data/1", "m/data/2", "m/data/3"};
    for (int i = 0; i < 4; i++) {
        members[1 + i] = (struct zip_member){
            names[i], .content = {(const char *)(numbers + i), LENGTH * sizeof(float)}};
    }
    struct checkpoint *checkpoint = open_or_fail(write_zip(members));
    for (int i = 0; i < 4; i++) {
        cr_expect(memcmp(tensor_data(&checkpoint->tensors[i].tensor), members[1 + i].content.bytes,
                         LENGTH * sizeof(float)) == 0);
    }
    checkpoint_destroy(checkpoint);
    members[2].checksum_error = members[4].checksum_error = 1;
    assert_refused(write_zip(members), ERROR_INVALID_CHECKPOINT,
                   "m/data/1: the zip archive is damaged");
}
