/* Cuts a chain into strips of the window's output rows, and runs them.
 * On a large image a task is one strip of all the channels, which can be projected at once. On a
 * small one, whose weights outweigh it, a task is one strip of one slice.
 * A thread's planes keep the lines that the next strip shares with the last, so only a thread that
 * starts in the middle of an image expands any line again. No result depends on who runs a task. */
#include "kernels/cpu/chains/chain.h"
#include "kernels/cpu/parallel.h"

enum {
    STRIP_PIXELS = 112,
    MOST_SMALL_IMAGE_PIXELS = 256,
    MOST_CACHED_ELEMENTS = 128 * 1024,
};

/* Lengths and offsets count elements, which are all of four bytes. */
struct cut {
    const struct chain_geometry *chain;
    const struct spatial_geometry *stem; /* NULL unless the expansion is one */
    bool is_by_slices;
    int64_t batch;
    int64_t channels;
    int64_t slice_count;
    /* The window's axes. With no window, they are those of one that changes nothing. */
    struct spatial_axis down;
    struct spatial_axis across;
    int64_t strip_rows; /* at most */
    int64_t strip_count;
    int64_t ring_lines;
    int64_t line_length;
    int64_t plane_length;
    /* A stem reads a padded copy of some lines, which is planar if its input is. */
    int64_t staged_lines;
    int64_t staged_line_length;
    int64_t tap_count;
    /* The parts of a thread's scratch, after its planes. */
    struct {
        int64_t staged, strip, woven, sources, places, taps, lines, end;
    } at;
};

/* The input positions that `count` outputs read. */
static int64_t span_of(const struct spatial_axis *axis, int64_t count)
{
    return (count - 1) * axis->stride + axis->window_size;
}

static struct spatial_axis unchanged_axis(int64_t size)
{
    return (struct spatial_axis){size, size, .window_size = 1, .stride = 1, .dilation = 1};
}

static void choose_strips(struct cut *cut, int64_t most_pixels)
{
    int64_t height = cut->down.output_size;
    int64_t most_rows = greater(1, most_pixels / (cut->across.output_size * cut->down.stride));
    int64_t count = divide_up(height, most_rows);
    cut->strip_count =
        cut->is_by_slices ? count : lesser(height, count + count % 2); /* for two threads */
    cut->strip_rows = divide_up(height, cut->strip_count);
    cut->ring_lines = lesser(span_of(&cut->down, cut->strip_rows), cut->down.input_size);
    cut->plane_length = cut->chain->window ? cut->ring_lines * cut->line_length : 0;
}

static int64_t take_lines(int64_t *end, int64_t length)
{
    int64_t start = *end;
    *end += whole_lines(length);
    return start;
}

static void divide_scratch(struct cut *cut)
{
    int64_t staged_length = 0;
    if (cut->stem) {
        const struct spatial_geometry *stem = cut->stem;
        const struct spatial_axis *across = &stem->axes[2];
        int64_t width =
            greater(span_of(across, across->output_size), across->pad_before + across->input_size);
        cut->staged_lines = span_of(&stem->axes[1], cut->ring_lines);
        cut->staged_line_length = width * (cut->chain->has_planar_input ? 1 : stem->channels);
        staged_length = cut->staged_lines * width * stem->channels;
    }
    int64_t width = whole_vectors(cut->channels);
    int64_t strip_length = cut->strip_rows * cut->across.output_size * width;
    int64_t table_length = cut->ring_lines * cut->across.input_size + EXPANDED_PIXELS + LANES;
    int64_t *end = &cut->at.end;
    take_lines(end, (cut->is_by_slices ? SLICE_VECTORS : width / LANES) * cut->plane_length);
    cut->at.staged = take_lines(end, staged_length);
    const struct gemm_geometry *projection = cut->chain->projection;
    cut->at.strip = take_lines(end, projection ? strip_length : 0);
    cut->at.woven = take_lines(end, projection ? woven_length(projection) : 0);
    cut->at.sources = take_lines(end, table_length);
    cut->at.places = take_lines(end, table_length);
    cut->at.taps = take_lines(end, cut->tap_count);
    cut->at.lines = take_lines(end, span_of(&cut->down, cut->strip_rows));
}

static struct cut cut_chain(const struct chain_geometry *chain)
{
    const struct gemm_geometry *expansion = chain->expansion;
    const struct spatial_geometry *window = chain->window;
    if (!expansion && !window) {
        __builtin_unreachable();
    }
    struct cut cut = {
        .chain = chain,
        .stem = expansion && !is_pointwise(&expansion->space) ? &expansion->space : NULL,
        .batch = window ? window->batch : expansion->space.batch,
        .channels = window ? window->channels : expansion->filter_count,
        .down = window ? window->axes[1] : unchanged_axis(expansion->space.axes[1].output_size),
        .across = window ? window->axes[2] : unchanged_axis(expansion->space.axes[2].output_size),
        .tap_count = expansion ? filter_depth(expansion) : 0,
    };
    cut.slice_count = divide_up(cut.channels, SLICE_WIDTH);
    int64_t tiled_width = divide_up(cut.across.output_size, WINDOW_PIXELS) * WINDOW_PIXELS;
    cut.line_length = LANES * greater(span_of(&cut.across, tiled_width),
                                      cut.across.pad_before + cut.across.input_size);
    choose_strips(&cut, STRIP_PIXELS);
    /* Each channel has its weights, its lines and its part of a strip. */
    int64_t channel_length =
        cut.tap_count + cut.plane_length / LANES + cut.strip_rows * cut.across.output_size;
    cut.is_by_slices = window && !cut.stem &&
                       (cut.down.input_size * cut.across.input_size <= MOST_SMALL_IMAGE_PIXELS ||
                        channel_length * cut.channels > MOST_CACHED_ELEMENTS);
    if (cut.is_by_slices) {
        choose_strips(&cut, MOST_SMALL_IMAGE_PIXELS);
    }
    divide_scratch(&cut);
    return cut;
}

bool FOR_ISA(chain_can_project)(const struct chain_geometry *chain)
{
    return !cut_chain(chain).is_by_slices;
}

/* The scratch starts with each strip's totals. */
static int64_t totals_length(const struct cut *cut)
{
    int64_t length = cut->batch * cut->strip_count * whole_vectors(cut->channels);
    return cut->chain->takes_mean ? whole_lines(length) : 0;
}

size_t FOR_ISA(chain_scratch_bytes)(const struct chain_geometry *chain, int thread_count)
{
    struct cut cut = cut_chain(chain);
    return (size_t)(totals_length(&cut) + cut.at.end * thread_count) * sizeof(float);
}

struct job {
    struct cut cut;
    const struct chain_operands *operands;
    float *scratch;
    bool is_shared; /* among threads */
};

struct task {
    int64_t image;
    int64_t strip;
    struct range slices;
    struct range rows;  /* of the window's output */
    struct range lines; /* of its input, which the planes do not hold yet */
};

static struct task locate_task(const struct cut *cut, int64_t index, bool follows_last)
{
    struct task task = {index / cut->strip_count, index % cut->strip_count,
                        .slices = {0, cut->slice_count}};
    if (cut->is_by_slices) {
        task.slices.start = task.image % cut->slice_count;
        task.slices.end = task.slices.start + 1;
        task.image /= cut->slice_count;
    }
    const struct spatial_axis *down = &cut->down;
    task.rows = part_of((struct range){0, down->output_size}, task.strip, cut->strip_count);
    int64_t first = follows_last && task.strip > 0 ? span_of(down, task.rows.start)
                                                   : task.rows.start * down->stride;
    task.lines.end = lesser(span_of(down, task.rows.end) - down->pad_before, down->input_size);
    task.lines.start = lesser(greater(first - down->pad_before, 0), task.lines.end);
    return task;
}

/* Writes the padding, which nothing writes over, and the table of taps. */
static void begin_thread(const struct cut *cut, float *own)
{
    floats padding = splat(cut->chain->is_max ? -INFINITY : 0);
    int64_t start = cut->across.pad_before * LANES;
    int64_t end = start + cut->across.input_size * LANES;
    for (int64_t line = 0; line + cut->line_length <= cut->at.staged; line += cut->line_length) {
        for (int64_t i = start ? 0 : end; i < cut->line_length;) {
            store(own + line + i, padding);
            i = i + LANES == start ? end : i + LANES;
        }
    }
    int32_t *taps = (int32_t *)own + cut->at.taps;
    if (!cut->stem) {
        for (int32_t channel = 0; channel < cut->tap_count; channel++) {
            taps[channel] = channel;
        }
        return;
    }
    memset(own + cut->at.staged, 0, (size_t)(cut->at.strip - cut->at.staged) * sizeof(float));
    const struct spatial_geometry *stem = cut->stem;
    bool is_planar = cut->chain->has_planar_input;
    int64_t column_step = is_planar ? 1 : stem->channels;
    int64_t channel_step = is_planar ? cut->staged_lines * cut->staged_line_length : 1;
    for (int64_t y = 0; y < stem->axes[1].window_size; y++) {
        for (int64_t x = 0; x < stem->axes[2].window_size; x++) {
            for (int64_t c = 0; c < stem->channels; c++) {
                *taps++ =
                    (int32_t)(y * cut->staged_line_length + x * column_step + c * channel_step);
            }
        }
    }
}

static void stage_lines(const struct cut *cut, const float *input, const struct task *task,
                        float *staged)
{
    const struct spatial_geometry *stem = cut->stem;
    const struct spatial_axis *down = &stem->axes[1];
    int64_t plane_count = cut->chain->has_planar_input ? stem->channels : 1;
    int64_t pixel_length = stem->channels / plane_count;
    int64_t length = stem->axes[2].input_size * pixel_length;
    int64_t line_count = span_of(down, task->lines.end - task->lines.start);
    for (int64_t plane = 0; plane < plane_count; plane++) {
        const float *lines =
            input + (task->image * plane_count + plane) * down->input_size * length;
        for (int64_t line = 0; line < line_count; line++) {
            float *target = staged + (plane * cut->staged_lines + line) * cut->staged_line_length +
                            stem->axes[2].pad_before * pixel_length;
            int64_t position = tap_position(down, task->lines.start, line);
            if (position < 0) {
                memset(target, 0, (size_t)length * sizeof(float));
            } else {
                memcpy(target, lines + position * length, (size_t)length * sizeof(float));
            }
            /* The next strip starts with this one's last lines. */
            position += (task->lines.end - task->lines.start) * down->stride;
            if (line >= down->window_size - down->stride && position < down->input_size) {
                for (int64_t i = 0; i < length; i += CACHE_LINE_BYTES / sizeof(float)) {
                    __builtin_prefetch(lines + position * length + i, 0, 2);
                }
            }
        }
    }
}

/* Writes whole vectors. */
static void count_up(int32_t *table, int64_t count, int64_t first, int64_t step)
{
    integers offsets = (integers){LANE_NUMBERS} * (int32_t)step + (int32_t)first;
    for (int64_t i = 0; i < count; i += LANES) {
        memcpy(table + i, &offsets, sizeof offsets);
        offsets += (int32_t)step * LANES;
    }
}

/* Fills in all but what depends on the slice. */
static struct expansion locate_pixels(const struct job *job, const struct task *task, float *own)
{
    const struct cut *cut = &job->cut;
    const struct gemm_geometry *layer = cut->chain->expansion;
    const float *input = layer ? job->operands->expansion.input : job->operands->window.input;
    int64_t width = cut->across.input_size;
    int64_t pixel_step = layer ? layer->space.channels : cut->channels;
    int64_t line_step = width * pixel_step;
    if (cut->stem) {
        stage_lines(cut, input, task, own + cut->at.staged);
        input = own + cut->at.staged;
        pixel_step = cut->stem->axes[2].stride * (cut->chain->has_planar_input ? 1 : pixel_step);
        line_step = cut->stem->axes[1].stride * cut->staged_line_length;
    } else {
        input += (task->image * cut->down.input_size + task->lines.start) * line_step;
    }
    int32_t *sources = (int32_t *)own + cut->at.sources;
    int32_t *places = (int32_t *)own + cut->at.places;
    int64_t count = 0;
    for (int64_t line = task->lines.start; line < task->lines.end; line++, count += width) {
        count_up(sources + count, width, (line - task->lines.start) * line_step, pixel_step);
        if (cut->chain->window) {
            count_up(places + count, width,
                     line % cut->ring_lines * cut->line_length + cut->across.pad_before * LANES,
                     LANES);
        } else {
            count_up(places + count, width, count * cut->channels, cut->channels);
        }
    }
    if (count > 0) {
        count_up(sources + count, EXPANDED_PIXELS, sources[count - 1], 0);
        count_up(places + count, EXPANDED_PIXELS, places[count - 1], 0);
    }
    return (struct expansion){
        .input = input,
        .pixel_count = count,
        .sources = sources,
        .places = places,
        .taps = (int32_t *)own + cut->at.taps,
        .tap_count = cut->tap_count,
        .plane_stride = cut->chain->window ? cut->plane_length : LANES,
    };
}

static struct sliding locate_rows(const struct job *job, const struct task *task, float *own)
{
    const struct cut *cut = &job->cut;
    int32_t *lines = (int32_t *)own + cut->at.lines;
    int64_t top = task->rows.start * cut->down.stride - cut->down.pad_before;
    for (int64_t i = 0; i < span_of(&cut->down, task->rows.end - task->rows.start); i++) {
        lines[i] = (int32_t)((top + i) % cut->ring_lines * cut->line_length);
    }
    bool is_projected = cut->chain->projection != NULL;
    return (struct sliding){
        .space = cut->chain->window,
        .rows = task->rows,
        .plane_stride = cut->plane_length,
        .lines = lines,
        .pixel_stride = is_projected ? whole_vectors(cut->channels) : cut->channels,
        .stores_whole_vectors = is_projected,
    };
}

static struct slice locate_slice(const struct gemm_operands *operands, int64_t channels,
                                 int64_t tap_count, int64_t first, struct activation activation)
{
    int64_t column = first / PANEL_WIDTH * PANEL_WIDTH;
    const float *weight = operands->weight;
    return (struct slice){
        .weights = weight ? weight + column * tap_count + first - column : NULL,
        .stride = panel_stride(channels, column),
        .width = lesser(SLICE_WIDTH, channels - first),
        .bias = operands->bias ? operands->bias + first : NULL,
        .activation = activation,
    };
}

/* Weights come from main memory if each is used for one task. Otherwise the input does. */
static void choose_upcoming(const struct job *job, int64_t first, struct expansion *expansion)
{
    const struct cut *cut = &job->cut;
    int64_t length = SLICE_WIDTH * cut->tap_count;
    const float *start =
        (const float *)job->operands->expansion.weight + (first + PANEL_WIDTH) * cut->tap_count;
    if (!cut->is_by_slices) {
        int64_t strip_length = cut->stem ? 0 : expansion->pixel_count * cut->tap_count;
        length = strip_length / cut->slice_count;
        start = expansion->input + strip_length + first / SLICE_WIDTH * length;
    }
    expansion->upcoming = start;
    expansion->upcoming_bytes = length * (int64_t)sizeof(float);
}

/* Lines that another core has had are slow to get for writing, so each slice asks early for some.
 */
static struct left_rows locate_written(const struct job *job, int64_t first_pixel,
                                       int64_t pixel_count, int64_t slice)
{
    const struct cut *cut = &job->cut;
    const struct chain_operands *operands = job->operands;
    if (cut->chain->projection) {
        int64_t width = cut->chain->projection->filter_count;
        int64_t count = divide_up(pixel_count * width, cut->slice_count * SLICE_WIDTH);
        const float *first = operands->projection.output + first_pixel * width;
        return (struct left_rows){first + slice * count * SLICE_WIDTH, SLICE_WIDTH, count};
    }
    const float *output = cut->chain->window ? operands->window.output : operands->expansion.output;
    return (struct left_rows){output + first_pixel * cut->channels + slice * SLICE_WIDTH,
                              cut->channels, pixel_count};
}

static void fill_planes(const struct job *job, int64_t first, struct expansion expansion)
{
    const struct cut *cut = &job->cut;
    const struct gemm_geometry *layer = cut->chain->expansion;
    if (layer) {
        expansion.slice = locate_slice(&job->operands->expansion, cut->channels, cut->tap_count,
                                       first, layer->activation);
        choose_upcoming(job, first, &expansion);
        expand_slice(&expansion);
    } else {
        expansion.input += first;
        expansion.slice.width = lesser(SLICE_WIDTH, cut->channels - first);
        copy_slice(&expansion);
    }
}

static void run_task(const struct job *job, const struct task *task, float *own)
{
    const struct cut *cut = &job->cut;
    const struct chain_geometry *chain = cut->chain;
    const struct chain_operands *operands = job->operands;
    struct expansion expansion = locate_pixels(job, task, own);
    struct sliding sliding = locate_rows(job, task, own);
    int64_t width = cut->across.output_size;
    int64_t first_pixel = (task->image * cut->down.output_size + task->rows.start) * width;
    int64_t pixel_count = (task->rows.end - task->rows.start) * width;
    int64_t totals = (task->image * cut->strip_count + task->strip) * whole_vectors(cut->channels);
    for (int64_t slice = task->slices.start; slice < task->slices.end; slice++) {
        int64_t first = slice * SLICE_WIDTH;
        if (job->is_shared) {
            expansion.written = locate_written(job, first_pixel, pixel_count, slice);
        }
        if (!chain->window) {
            expansion.planes = operands->expansion.output + first_pixel * cut->channels + first;
            fill_planes(job, first, expansion);
            continue;
        }
        expansion.planes = own + (slice - task->slices.start) * SLICE_VECTORS * cut->plane_length;
        fill_planes(job, first, expansion);
        sliding.planes = expansion.planes;
        sliding.slice = locate_slice(&operands->window, cut->channels, count_taps(chain->window),
                                     first, chain->activation);
        sliding.output = chain->projection
                             ? own + cut->at.strip + first
                             : operands->window.output + first_pixel * cut->channels + first;
        sliding.totals = chain->takes_mean ? job->scratch + totals + first : NULL;
        slide_window(&sliding);
    }
    if (chain->projection) {
        int64_t filter_count = chain->projection->filter_count;
        project_rows(&(struct projection){
            .geometry = chain->projection,
            .operands = &operands->projection,
            .woven = own + cut->at.woven,
            .rows = {own + cut->at.strip, sliding.pixel_stride, pixel_count},
            .first_pixel = first_pixel,
            .upcoming = operands->projection.output + (first_pixel + pixel_count) * filter_count,
            .upcoming_bytes = pixel_count * filter_count * (int64_t)sizeof(float),
        });
    }
}

static void run_tasks(void *context, struct claim claim)
{
    const struct job *job = context;
    float *own = job->scratch + totals_length(&job->cut) + claim.thread * job->cut.at.end;
    if (claim.previous < 0) {
        begin_thread(&job->cut, own);
        const struct gemm_geometry *projection = job->cut.chain->projection;
        if (projection && woven_length(projection)) {
            weave_weights(projection, job->operands->projection.weight, NULL,
                          own + job->cut.at.woven);
        }
    }
    for (int64_t index = claim.start; index < claim.end; index++) {
        bool follows_last = index > claim.start || claim.previous == index - 1;
        struct task task = locate_task(&job->cut, index, follows_last);
        run_task(job, &task, own);
    }
}

static void store_means(const struct cut *cut, const float *totals, float *means)
{
    int64_t stride = whole_vectors(cut->channels);
    float pixel_count = (float)(cut->down.output_size * cut->across.output_size);
    for (int64_t image = 0; image < cut->batch; image++) {
        for (int64_t c = 0; c < cut->channels; c += LANES) {
            floats sum = splat(0);
            for (int64_t strip = 0; strip < cut->strip_count; strip++) {
                sum += load(totals + (image * cut->strip_count + strip) * stride + c);
            }
            store_up_to(means + image * cut->channels + c, cut->channels - c, sum / pixel_count);
        }
    }
}

void FOR_ISA(chain)(const struct chain_geometry *chain, const struct chain_operands *operands,
                    void *scratch, int thread_count)
{
    struct job job = {cut_chain(chain), operands, scratch, thread_count > 1};
    const struct cut *cut = &job.cut;
    int64_t task_count = cut->batch * cut->strip_count * (cut->is_by_slices ? cut->slice_count : 1);
    parallel_for(task_count, thread_count, run_tasks, &job);
    if (chain->takes_mean) {
        store_means(cut, scratch, operands->means);
    }
}
