/* A table in CSV, whose first record names its columns. */
#pragma once

#include "api/wire/csv.h"
#include "api/wire/multipart.h"
#include "engine/prep/rows/table.h"

struct csv_header {
    const struct column **columns; /* for each field; NULL for one that the model does not read */
    size_t field_count;
    struct csv_reader rows; /* what follows it */
    enum csv_ending ending;
};

/* Finds the separator under which the header names all the columns. The header lives in `region`.
 * `ending` is set after a failure too. */
bool csv_header_read(struct span text, const struct columns *columns, struct region *region,
                     struct csv_header *header, struct error *error);

/* The decimal marks that the numbers in `rows` show beyond doubt, as bits of enum decimal_mark.
 * Only a table with semicolons is searched, as no other may have decimal commas. */
unsigned csv_find_decimal_marks(const struct csv_header *header, struct span rows);

/* The type for some rows of a table that has these marks. It is a string literal. */
const char *csv_content_type(unsigned decimal_marks);

/* An error names the row, unless there is only one. */
bool csv_rows_add(struct prediction *prediction, const struct upload *upload, struct error *error);
