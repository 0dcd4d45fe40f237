/* Lays blocks side by side on huge pages, so that blocks of any size get them. A kernel that
 * streams through small pages waits for their addresses to be translated. Thread-safe. */
#pragma once

#include <stddef.h>

/* A block that starts on a page, or NULL. Free it with munmap(). */
void *huge_pages_map(size_t size_bytes);
