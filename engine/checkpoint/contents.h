/* A checkpoint while it is being read: what the readers of each format add to. A reader declares
 * storages and their tensors, checks the sizes against the file, then allocates and fills them.
 * After a failure the contents are fit only for contents_release(). */
#pragma once

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/io/archive.h"

struct storage {
    const char *key;  /* what a pickle calls it */
    const char *path; /* what users see */
    uint64_t size_bytes;
    size_t element_bytes;       /* of the type that a pickle gives it */
    struct archive_entry entry; /* in a zip archive, where its bytes are */
    uint64_t offset_bytes;      /* or else, where they are among the others */
    struct buffer *buffer;
    struct storage_view *newest_view;
    struct storage *next; /* in the order declared */
    bool is_filled;
    bool is_considered; /* checkpoint_widen() has looked at it */
    bool is_narrow;     /* and has found only 16-bit floats of one type */
};

struct contents {
    struct checkpoint checkpoint; /* first, so that a pointer to it is one to the contents */
    struct region region;
    struct storage *first_storage;
    struct storage *last_storage;

    /* The storages of the file being read, which may be one shard of several. */
    struct storage *file_storages; /* the end of the list that begins at first_storage */
    void *file_storages_by_key;    /* a tsearch() tree */
    size_t first_file_tensor;      /* the index of its first tensor */
};

void contents_release(struct contents *contents);

/* Forgets the storage keys of the previous file. */
void contents_begin_file(struct contents *contents);

/* Fails once the region holds more than MAX_STRUCTURE_BYTES. */
bool contents_check_size(const struct contents *contents, struct error *error);

/* `key` must live as long as the contents, and be new to this file. It is also the path, until the
 * reader sets another. */
struct storage *contents_add_storage(struct contents *contents, const char *key,
                                     uint64_t size_bytes, struct error *error);

/* NULL if this file has declared no such storage. */
struct storage *contents_find_storage(const struct contents *contents, const char *key);

/* `layout` must lie within the storage. */
struct storage_view *contents_add_view(struct contents *contents, struct storage *storage,
                                       struct tensor layout, struct error *error);

/* The size of this file's storages together, or UINT64_MAX if that overflows. */
uint64_t contents_file_storage_bytes(const struct contents *contents);

/* Fails unless the machine has the memory for that much more. */
bool contents_check_fits(const struct contents *contents, size_t needed_bytes, struct error *error);

/* Gives a buffer to each of this file's storages, and to their views and tensors. */
bool contents_allocate_storages(struct contents *contents, struct error *error);

/* Allocates this file's storages, and fills each from its entry. */
bool contents_read_storages(struct contents *contents, const struct archive *archive,
                            struct error *error);

/* The same, for storages that follow one another in `range`. */
bool contents_read_adjacent_storages(struct contents *contents, const struct byte_range *range,
                                     struct error *error);

/* Makes the elements of a filled, big-endian storage little-endian. */
void storage_swap_bytes(const struct storage *storage);

/* Lists a view under a copy of `name`. */
bool contents_add_tensor(struct contents *contents, const char *name,
                         const struct storage_view *view, struct error *error);

/* Lists a tensor that fills a new storage, and returns that. `path` must outlive the contents. */
struct storage *contents_add_lone_tensor(struct contents *contents, const char *name,
                                         const char *path, struct tensor layout,
                                         struct error *error);
