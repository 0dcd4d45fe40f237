/* An embedding, as a list of numbers. */
#include "api/tasks/answers/answer_format.h"

static void write_vector(const struct answer_request *request, const struct task_input *input,
                         const struct prediction_item *item, struct json_writer *json)
{
    (void)input;
    json_put_floats(json, item_floats(item, 0), (size_t)request->prediction->prep->kept_width);
}

const struct answer_format vector_answer = {.output = GIVES_EMBEDDING, .write = write_vector};
