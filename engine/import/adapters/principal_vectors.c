#include "engine/import/adapters/principal_vectors.h"

#include "engine/core/buffer.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_SWEEPS_PER_VALUE = 30,
    FIRST_SPARE_STEPS = 24,
};

/* A vector has converged when its residual is this fraction of its eigenvalue. */
#define RESIDUAL_BOUND 1e-9

static struct buffer *create_zeros(size_t count, struct error *error)
{
    struct buffer *buffer =
        BUFFER_CREATE(host_memory(), count * sizeof(double), "an adapter's base weight", error);
    if (buffer) {
        memset(buffer->data, 0, buffer->size_bytes);
    }
    return buffer;
}

static double dot(const double *left, const double *right, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++) {
        sum += left[i] * right[i];
    }
    return sum;
}

static void add_scaled(double *restrict sums, double factor, const double *terms, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += factor * terms[i];
    }
}

/* `sums` has a number for each column, and `vector` one for each row. */
static void combine_rows(struct plain_matrix matrix, const double *vector, double *restrict sums)
{
    memset(sums, 0, matrix.column_count * sizeof *sums);
    const float *row = matrix.values;
    for (size_t i = 0; i < matrix.row_count; i++, row += matrix.column_count) {
        for (size_t column = 0; column < matrix.column_count; column++) {
            sums[column] += vector[i] * row[column];
        }
    }
}

static void combine_columns(struct plain_matrix matrix, const double *vector, double *products)
{
    const float *row = matrix.values;
    for (size_t i = 0; i < matrix.row_count; i++, row += matrix.column_count) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t column = 0; column < matrix.column_count; column++) {
            sum += row[column] * vector[column];
        }
        products[i] = sum;
    }
}

/* Makes vector number `index` orthogonal to those before it, and of length 1. Returns the length
 * that was left of it. The second pass removes the rounding errors of the first. */
static double orthonormalise(double *vectors, size_t index, size_t size)
{
    double *vector = vectors + index * size;
    for (int pass = 0; pass < 2; pass++) {
        for (const double *earlier = vectors; earlier < vector; earlier += size) {
            add_scaled(vector, -dot(vector, earlier, size), earlier, size);
        }
    }
    double length = sqrt(dot(vector, vector, size));
    for (size_t i = 0; length > 0 && i < size; i++) {
        vector[i] /= length;
    }
    return length;
}

/* `sums` is room for one row. */
static void remove_projection(struct plain_matrix matrix, const double *vector, double scale,
                              double *sums)
{
    combine_rows(matrix, vector, sums);
    float *row = matrix.values;
    for (size_t i = 0; i < matrix.row_count; i++, row += matrix.column_count) {
        for (size_t column = 0; column < matrix.column_count; column++) {
            row[column] = (float)(row[column] - scale * vector[i] * sums[column]);
        }
    }
}

bool remove_first_columns(struct plain_matrix matrix, size_t rank, double scale,
                          struct error *error)
{
    size_t size = matrix.row_count;
    rank = MIN(rank, MIN(size, matrix.column_count));
    struct buffer *room = create_zeros(rank * size + matrix.column_count, error);
    if (!room) {
        return false;
    }
    double *vectors = room->data;
    for (size_t k = 0; k < rank; k++) {
        for (size_t i = 0; i < size; i++) {
            vectors[k * size + i] = matrix.values[i * matrix.column_count + k];
        }
        orthonormalise(vectors, k, size);
    }
    for (size_t k = 0; k < rank; k++) {
        remove_projection(matrix, vectors + k * size, scale, vectors + rank * size);
    }
    buffer_release(room);
    return true;
}

/* A symmetric tridiagonal matrix. Once it is diagonal, the rotations' rows are its eigenvectors. */
struct tridiagonal {
    size_t size;
    double *diagonal;
    double *beside; /* beside[i] joins i and i + 1 */
    double *rotations;
};

/* One implicit QR step with Wilkinson's shift, on the rows from `first` to `last`. */
static void sweep(const struct tridiagonal *matrix, size_t first, size_t last)
{
    double *diagonal = matrix->diagonal;
    double *beside = matrix->beside;
    double half_gap = (diagonal[last - 1] - diagonal[last]) / 2;
    double corner = beside[last - 1];
    double shift =
        diagonal[last] - corner * corner / (half_gap + copysign(hypot(half_gap, corner), half_gap));
    double kept = diagonal[first] - shift;
    double bulge = beside[first];
    for (size_t k = first; k < last; k++) {
        double length = hypot(kept, bulge);
        double cosine = length > 0 ? kept / length : 1;
        double sine = length > 0 ? bulge / length : 0;
        if (k > first) {
            beside[k - 1] = length;
        }
        double gap = diagonal[k + 1] - diagonal[k];
        double moved = sine * (sine * gap + 2 * cosine * beside[k]);
        diagonal[k] += moved;
        diagonal[k + 1] -= moved;
        kept = beside[k] = cosine * sine * gap + (cosine * cosine - sine * sine) * beside[k];
        if (k + 1 < last) {
            bulge = sine * beside[k + 1];
            beside[k + 1] *= cosine;
        }
        double *upper = matrix->rotations + k * matrix->size;
        double *lower = upper + matrix->size;
        for (size_t i = 0; i < matrix->size; i++) {
            double above = upper[i];
            upper[i] = cosine * above + sine * lower[i];
            lower[i] = cosine * lower[i] - sine * above;
        }
    }
}

static bool is_joined(const struct tridiagonal *matrix, size_t i)
{
    return fabs(matrix->beside[i]) >
           DBL_EPSILON * (fabs(matrix->diagonal[i]) + fabs(matrix->diagonal[i + 1]));
}

static void diagonalise(const struct tridiagonal *matrix)
{
    for (size_t i = 0; i < matrix->size; i++) {
        matrix->rotations[i * matrix->size + i] = 1;
    }
    for (size_t last = matrix->size - 1; last > 0; last--) {
        for (int count = 0; count < MAX_SWEEPS_PER_VALUE && is_joined(matrix, last - 1); count++) {
            size_t first = last - 1;
            while (first > 0 && is_joined(matrix, first - 1)) {
                first--;
            }
            sweep(matrix, first, last);
        }
    }
}

/* Lanczos's method for W Wᵀ, whose eigenvectors are the left singular vectors of W. It finds the
 * largest ones long before a whole decomposition would. */
struct lanczos {
    struct plain_matrix matrix;
    size_t step_count;
    size_t most_steps; /* so many vectors span all that the matrix can reach */
    double *vectors;   /* one more than the steps */
    double *diagonal;
    double *beside;
    double *row;
};

static void take_step(struct lanczos *lanczos)
{
    size_t size = lanczos->matrix.row_count;
    size_t step = lanczos->step_count++;
    double *vector = lanczos->vectors + step * size;
    combine_rows(lanczos->matrix, vector, lanczos->row);
    combine_columns(lanczos->matrix, lanczos->row, vector + size);
    lanczos->diagonal[step] = dot(vector, vector + size, size);
    lanczos->beside[step] = orthonormalise(lanczos->vectors, step + 1, size);
}

/* Orders the `count` largest eigenvalues first, each with its eigenvector. */
static void sort_largest(const struct tridiagonal *matrix, size_t count)
{
    for (size_t k = 0; k < count; k++) {
        size_t largest = k;
        for (size_t i = k + 1; i < matrix->size; i++) {
            largest = matrix->diagonal[i] > matrix->diagonal[largest] ? i : largest;
        }
        double value = matrix->diagonal[k];
        matrix->diagonal[k] = matrix->diagonal[largest];
        matrix->diagonal[largest] = value;
        for (size_t i = 0; i < matrix->size; i++) {
            value = matrix->rotations[k * matrix->size + i];
            matrix->rotations[k * matrix->size + i] = matrix->rotations[largest * matrix->size + i];
            matrix->rotations[largest * matrix->size + i] = value;
        }
    }
}

/* Changes the matrix only if the steps so far have found all of its `rank` largest vectors. */
static bool try_to_remove(const struct lanczos *lanczos, size_t rank, bool *is_removed,
                          struct error *error)
{
    size_t count = lanczos->step_count;
    size_t size = lanczos->matrix.row_count;
    struct buffer *room = create_zeros(count * (count + 2) + size, error);
    if (!room) {
        return false;
    }
    double *numbers = room->data;
    struct tridiagonal small = {count, numbers, numbers + count, numbers + 2 * count};
    memcpy(small.diagonal, lanczos->diagonal, count * sizeof *numbers);
    memcpy(small.beside, lanczos->beside, count * sizeof *numbers);
    diagonalise(&small);
    sort_largest(&small, rank);
    *is_removed = true;
    for (size_t k = 0; count < lanczos->most_steps && k < rank; k++) {
        double residual = lanczos->beside[count - 1] * small.rotations[k * count + count - 1];
        *is_removed &= !(fabs(residual) > RESIDUAL_BOUND * small.diagonal[k]);
    }
    double *vector = small.rotations + count * count;
    for (size_t k = 0; *is_removed && k < rank; k++) {
        memset(vector, 0, size * sizeof *vector);
        for (size_t i = 0; i < count; i++) {
            add_scaled(vector, small.rotations[k * count + i], lanczos->vectors + i * size, size);
        }
        remove_projection(lanczos->matrix, vector, 1, lanczos->row);
    }
    buffer_release(room);
    return true;
}

bool remove_principal_part(struct plain_matrix matrix, size_t rank, struct error *error)
{
    size_t size = matrix.row_count;
    size_t most_steps = MIN(size, matrix.column_count + 1);
    struct buffer *room =
        create_zeros((most_steps + 1) * size + 2 * most_steps + matrix.column_count, error);
    if (!room) {
        return false;
    }
    struct lanczos lanczos = {matrix, .most_steps = most_steps, .vectors = room->data};
    lanczos.diagonal = lanczos.vectors + (most_steps + 1) * size;
    lanczos.beside = lanczos.diagonal + most_steps;
    lanczos.row = lanczos.beside + most_steps;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < size; i++) {
        lanczos.vectors[i] = erand48(seed) - 0.5;
    }
    orthonormalise(lanczos.vectors, 0, size);

    rank = MIN(rank, most_steps);
    bool had_room = true;
    bool is_removed = false;
    for (size_t goal = 2 * rank + FIRST_SPARE_STEPS; had_room && !is_removed; goal += goal / 4) {
        while (lanczos.step_count < MIN(goal, most_steps)) {
            take_step(&lanczos);
        }
        had_room = try_to_remove(&lanczos, rank, &is_removed, error);
    }
    buffer_release(room);
    return had_room;
}
