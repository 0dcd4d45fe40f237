/* A zip archive inside a byte range, read through libzip. */
#pragma once

#include "engine/checkpoint/io/stream.h"
#include "engine/core/buffer.h"

struct archive {
    struct zip *zip;
    struct byte_range range; /* its descriptor is -1 for an archive in memory */
    uint64_t entry_count;
    /* What the entries found so far have left of the archive's size and of its inflation limit. */
    uint64_t packed_bytes_left;
    uint64_t unpacked_bytes_left;
};

struct archive_entry {
    const char *name; /* lives as long as the archive */
    uint64_t index;
    uint64_t size_bytes;
    bool has_checksum;
};

bool archive_open(const struct byte_range *range, struct archive *archive, struct error *error);

/* For another thread to read the entries that were found in `archive`. False if it cannot. */
bool archive_open_again(const struct archive *archive, struct archive *again);

/* An archive that was an entry of another. It borrows `bytes`, and may not inflate any further. */
bool archive_open_nested(const struct buffer *bytes, struct archive *archive, struct error *error);

void archive_close(struct archive *archive);

/* Never NULL. */
const char *archive_entry_name(const struct archive *archive, uint64_t index);

bool archive_contains(const struct archive *archive, const char *name);

/* Whether the last component of any entry's name matches a shell pattern. */
bool archive_has_file(const struct archive *archive, const char *pattern);

/* Counts the entry against the archive's limits, so find each entry once. */
bool archive_find(struct archive *archive, const char *name, struct archive_entry *entry,
                  struct error *error);

/* Lets `consume` read as much of the entry as it wants, then verifies the whole entry's CRC. */
typedef bool archive_consumer(struct stream *stream, void *context, struct error *error);
bool archive_stream(const struct archive *archive, const struct archive_entry *entry,
                    archive_consumer *consume, void *context, struct error *error);

/* Reads and verifies the whole entry. */
bool archive_read(const struct archive *archive, const struct archive_entry *entry, void *data,
                  struct error *error);

/* The same, into a new buffer. NULL on failure. */
struct buffer *archive_load(const struct archive *archive, const struct archive_entry *entry,
                            struct error *error);
