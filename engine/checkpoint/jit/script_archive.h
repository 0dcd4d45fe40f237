#pragma once

#include "engine/checkpoint/file_formats.h"

format_reader script_archive_read;
