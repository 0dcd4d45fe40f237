#pragma once

/* Writes a self-signed certificate for 127.0.0.1, and its key. */
void make_identity(const char *certificate_path, const char *key_path);
