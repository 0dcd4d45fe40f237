/* Finds the inputs of /predictions in whatever wraps them: nothing, a form or JSON. */
#pragma once

#include "api/tasks/answers/answer_format.h"
#include "api/tasks/image_json.h"

/* Starts zeroed. */
struct sent_inputs {
    enum input_kind kind; /* of them all */
    size_t count;
    bool is_list;
    bool are_instances; /* of the v1 protocol, whose reply has the answers under "predictions" */

    struct upload uploads[MAX_FORM_INPUT_COUNT]; /* the body, or parts of its form */
    const json_t *json;                          /* or else one input in JSON, or a list of them */
    const json_t *pairs;   /* an option that holds the second text, or texts */
    bool repeats_one_text; /* for each of a list of second texts */
    struct encoded_images images;
    struct buffer *decoded; /* the latest image that came in JSON */
};

/* Adds the body's options to the request's. */
bool sent_inputs_find(struct sent_inputs *sent, struct task_request *request,
                      const struct prep *prep, struct error *error);

/* For a model that takes rows, in place of the functions below: adds those that were sent to the
 * prediction. `option_names` are the answer format's. */
bool sent_inputs_add_rows(struct sent_inputs *sent, struct task_request *request,
                          const char *const *option_names, struct error *error);

/* Lets the option with the format's pair_key supply second texts. One text goes with each of a list
 * on the other side, and two lists go item by item. */
bool sent_inputs_find_pairs(struct sent_inputs *sent, const struct answer_format *format,
                            const json_t *options, struct error *error);

/* An image lasts until the next call. */
bool sent_inputs_get(struct sent_inputs *sent, size_t index, const struct answer_format *format,
                     struct task_input *input, struct error *error);

void sent_inputs_release(struct sent_inputs *sent);
