#include "engine/prep/heads/pixel_owners.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* A phone's 50 million are within it. */
    MAX_MASK_PIXELS = 64 * 1000 * 1000,
    MAX_MASK_SIDE = 1000 * 1000, /* libpng writes no more */
    /* The columns are taken in bands, so that two rows of every plane stay in the cache. */
    BAND_WIDTH = 256,
};

/* The planes times the pixels. It allows 250 classes in the largest picture. */
#define MAX_COMPARISONS 16e9

/* A pixel's two neighbours along one axis of a plane. */
struct blend {
    int64_t first;
    int64_t second;
    float share; /* of the second */
};

struct band {
    const struct contest *contest;
    int64_t width;
    struct blend columns[BAND_WIDTH];
    /* Two rows of each plane, widened: [2][planes][BAND_WIDTH]. A row's parity gives its place. */
    float *rows;
    int64_t held_rows[2];
};

bool pixel_owners_check_size(struct extent picture_size, struct error *error)
{
    return (picture_size.height * picture_size.width <= MAX_MASK_PIXELS &&
            MAX(picture_size.height, picture_size.width) <= MAX_MASK_SIDE) ||
           FAIL(error, ERROR_TOO_LARGE,
                "the image is %" PRId64 " pixels wide and %" PRId64
                " high, and the limit for masks "
                "is %d million pixels, and a million on a side: scale it down",
                picture_size.width, picture_size.height, MAX_MASK_PIXELS / 1000000);
}

static struct blend find_blend(int64_t pixel, struct stretch stretch, int64_t plane_length)
{
    float step = (float)plane_length / (float)stretch.length;
    float place = fmaxf(step * ((float)pixel + 0.5F - (float)stretch.start) - 0.5F, 0);
    int64_t first = MIN((int64_t)place, plane_length - 1);
    return (struct blend){first, MIN(first + 1, plane_length - 1), fminf(place - (float)first, 1)};
}

/* The first pixel whose centre is at `place` or after it. */
static int64_t pixel_at(double place, int64_t length)
{
    return (int64_t)fmin(fmax(ceil(place - 0.5), 0), (double)length);
}

static const float *widen_row(struct band *band, int64_t row)
{
    const struct contest *contest = band->contest;
    float *rows = band->rows + (size_t)(row % 2) * contest->plane_count * BAND_WIDTH;
    for (size_t p = 0; band->held_rows[row % 2] != row && p < contest->plane_count; p++) {
        const float *source = contest->planes[p].values + row * contest->plane_size.width;
        for (int64_t x = 0; x < band->width; x++) {
            struct blend blend = band->columns[x];
            rows[p * BAND_WIDTH + (size_t)x] =
                (1 - blend.share) * source[blend.first] + blend.share * source[blend.second];
        }
    }
    band->held_rows[row % 2] = row;
    return rows;
}

static void judge_row(struct band *band, struct blend blend, uint16_t *owners)
{
    const struct contest *contest = band->contest;
    const float *upper = widen_row(band, blend.first);
    const float *lower = widen_row(band, blend.second);
    float greatest[BAND_WIDTH];
    int32_t leaders[BAND_WIDTH] = {0};
    for (int x = 0; x < BAND_WIDTH; x++) {
        greatest[x] = -INFINITY;
    }
    const float level = contest->level;
    const int width = (int)band->width;
    for (int32_t p = 0; p < (int32_t)contest->plane_count; p++) {
        const float weight = contest->planes[p].weight;
        int32_t level_count = 0;
        for (int x = 0; x < width; x++) {
            float value = ((1 - blend.share) * upper[x] + blend.share * lower[x]) * weight;
            int32_t is_greater = -(int32_t)(value > greatest[x]);
            leaders[x] ^= (leaders[x] ^ p) & is_greater;
            greatest[x] = value > greatest[x] ? value : greatest[x];
            level_count += value >= level;
        }
        contest->planes[p].level_count += level_count;
        upper += BAND_WIDTH;
        lower += BAND_WIDTH;
    }
    for (int x = 0; x < width; x++) {
        owners[x] = (uint16_t)leaders[x];
        contest->planes[leaders[x]].owned_count++;
    }
}

static bool judge_bands(const struct contest *contest, float *rows, uint16_t *owners,
                        struct error *error)
{
    struct extent size = contest->picture_size;
    struct field_of_view view = contest->view;
    int64_t end_x = pixel_at(view.columns.start + view.columns.length, size.width);
    int64_t end_y = pixel_at(view.rows.start + view.rows.length, size.height);
    for (int64_t left = pixel_at(view.columns.start, size.width); left < end_x;
         left += BAND_WIDTH) {
        struct band band = {contest, MIN(BAND_WIDTH, end_x - left), .rows = rows,
                            .held_rows = {-1, -1}};
        for (int64_t x = 0; x < band.width; x++) {
            band.columns[x] = find_blend(left + x, view.columns, contest->plane_size.width);
        }
        for (int64_t y = pixel_at(view.rows.start, size.height); y < end_y; y++) {
            judge_row(&band, find_blend(y, view.rows, contest->plane_size.height),
                      owners + y * size.width + left);
        }
        if (!cancellation_allows(contest->cancellation, error)) {
            return false;
        }
    }
    return true;
}

struct buffer *pixel_owners_find(const struct contest *contest, struct error *error)
{
    size_t pixel_count = (size_t)(contest->picture_size.height * contest->picture_size.width);
    if (contest->plane_count >= NO_OWNER ||
        (double)contest->plane_count * (double)pixel_count > MAX_COMPARISONS) {
        RAISE(error, ERROR_TOO_LARGE,
              "%zu masks of %zu pixels are too many to compare: scale the image down",
              contest->plane_count, pixel_count);
        return NULL;
    }
    struct buffer *rows = BUFFER_CREATE(
        host_memory(), 2 * contest->plane_count * BAND_WIDTH * sizeof(float), "masks", error);
    struct buffer *owners =
        rows ? BUFFER_CREATE(host_memory(), pixel_count * sizeof(uint16_t), "masks", error) : NULL;
    if (owners) {
        memset(owners->data, UINT8_MAX, owners->size_bytes);
    }
    bool is_judged = owners && judge_bands(contest, rows->data, owners->data, error);
    buffer_release(rows);
    if (!is_judged) {
        buffer_release(owners);
    }
    return is_judged ? owners : NULL;
}
