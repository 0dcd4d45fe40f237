/* What one checkpoint may ask of this process. docs/reference/limits.md has the same numbers. */
#pragma once

enum {
    MEBIBYTE = 1024 * 1024,

    /* The memory for everything but tensor data: objects, strings and names, over all the shards.
     */
    MAX_STRUCTURE_BYTES = 256 * MEBIBYTE,
    MAX_TENSOR_COUNT = 250000,
    MAX_NAME_BYTES = 4096,

    MAX_PICKLE_OPCODES = 32000000,
    MAX_PICKLE_STACK_ITEMS = 4000000,
    MAX_PICKLE_MEMO_ITEMS = 4000000,
    MAX_PICKLE_OPEN_MARKS = 1000,
    /* Longer strings are passed over, not refused: NumPy arrays are pickled as strings. */
    MAX_KEPT_STRING_BYTES = 64 * 1024,

    MAX_NESTING_DEPTH = 100,
    MAX_WALK_STEPS = 32000000,

    /* A zip may inflate to this allowance plus this multiple of its own size. */
    INFLATION_ALLOWANCE_BYTES = 256 * MEBIBYTE,
    MAX_INFLATION_RATIO = 100,

    MAX_JSON_BYTES = 32 * MEBIBYTE,
    MAX_JSON_VALUES = 2000000,

    /* These three limit the JSON of an exported program. */
    MAX_PROGRAM_BYTES = 128 * MEBIBYTE,
    MAX_PROGRAM_VALUES = 5000000,
    MAX_PROGRAM_DEPTH = 200,

    MAX_SCRIPT_SOURCE_BYTES = 32 * MEBIBYTE,
};
