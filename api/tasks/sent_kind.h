/* Tells whether a request to a model that takes both has sent images or texts. */
#pragma once

#include "api/wire/multipart.h"
#include "engine/model/model_kind.h"

/* `uploads` are the body, or the inputs in its form. Whatever may be an image counts as one, and so
 * does a list that holds one. A doubtful input then fails to decode, and is not embedded as a text.
 */
enum input_kind sent_kind_of(const struct upload *uploads, size_t count);

/* True if the text begins as an image in base64 does, bare or in a data: URL. */
bool is_encoded_image(struct span text);
