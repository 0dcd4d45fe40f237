/* Replaces malloc, its kin and mmap, to make a chosen call fail and to count the blocks in use.
 * Only calls from the program, jansson, libzip, zlib, libjpeg, libmicrohttpd and the C library can
 * be chosen. The C++ library ends the process when its own fail. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* If this names a file, the injector lives there, so that another process can map and steer it. */
#define INJECTOR_FILE_VARIABLE "INJECTOR_FILE"

enum caller {
    CALLER_PROGRAM,
    CALLER_JANSSON,
    CALLER_LIBZIP,
    CALLER_ZLIB,
    CALLER_LIBJPEG,
    CALLER_MICROHTTPD,
    CALLER_LIBC,
    CALLER_COUNT,
};

struct injector {
    atomic_bool is_armed;
    atomic_long calls_left;    /* that may succeed; negative once one has failed */
    atomic_bool keeps_failing; /* after that one */
    atomic_int failed_caller;  /* of that one */
    atomic_long block_count;   /* allocated less freed, by any caller */
};

/* This process's. */
struct injector *own_injector(void);
