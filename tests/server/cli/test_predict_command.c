#include "engine/core/allocate.h"
#include "server/predict/file_walk.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define IRIS (SOURCE_DIR "/tests/data/rows/models/standard_scaler")
#define SHOP (SOURCE_DIR "/tests/data/rows/models/embeddings")
#define MOODS TASK_MODEL("moods")
#define BIRDS TASK_MODEL("birds")
#define PICTURE (SOURCE_DIR "/tests/data/tasks/picture.png")
#define SHOP_HEADER "city,plan,spend €/month"
#define ON_CPU "predict", "--device", "cpu"

static json_t *lines;

static void enter_scratch(void)
{
    cr_assert_eq(chdir(scratch_path("%s", "").text), 0);
    setenv("BRINE_THREADS", "1", true); /* for ThreadSanitizer */
}

static void clean_up(void)
{
    json_decref(lines);
    scratch_remove();
}

TestSuite(predict_command, .init = enter_scratch, .fini = clean_up);

/* Fills `lines`. jansson takes only valid UTF-8. */
static void expect_lines(const struct outcome *outcome, int status, size_t count)
{
    cr_assert_eq(outcome->status, status, "%s%.2000s", outcome->errors, outcome->output);
    json_decref(lines);
    lines = json_array();
    for (const char *line = outcome->output; *line; line = strchr(line, '\n') + 1) {
        json_t *value = json_loadb(line, (size_t)(strchr(line, '\n') - line), 0, NULL);
        cr_assert(json_is_object(value), "%.300s", line);
        json_array_append_new(lines, value);
    }
    cr_assert_eq(json_array_size(lines), count, "%.2000s", outcome->output);
}

static json_t *result_at(size_t index, const char *input)
{
    const json_t *line = json_array_get(lines, index);
    cr_assert_str_eq(text_at(line, "input"), input);
    cr_assert_eq(json_object_size(line), 2, "%s: %s", input, text_at(line, "error"));
    return json_object_get(line, "result");
}

static void expect_failure_at(size_t index, const char *input, const char *code, const char *words)
{
    json_t *line = json_array_get(lines, index);
    cr_assert_str_eq(text_at(line, "input"), input);
    json_object_del(line, "input");
    expect_error_object(line, code, words);
}

static void use_as_input(int descriptor)
{
    cr_assert_eq(dup2(descriptor, STDIN_FILENO), STDIN_FILENO);
    close(descriptor);
}

static int create_log(void)
{
    return creat("log.txt", 0600);
}

Test(predict_command, gives_the_recorded_answers_of_the_route)
{
    size_t count = 0;
    size_t i;
    const json_t *recorded;
    json_array_foreach(task_cases(), i, recorded)
    {
        const char *route = text_at(recorded, "path");
        if (strncmp(route, "/predictions/", strlen("/predictions/")) != 0 || strchr(route, '?')) {
            continue;
        }
        struct request request = task_request_of(recorded);
        const char *name = request.headers[0] ? "input.json"
                           : request.method   ? "input.png"
                                              : "input.txt";
        write_file(name, request.body,
                   request.body_bytes ? request.body_bytes : strlen(request.body));
        struct path model = source_path("tests/data/tasks/models%s", strrchr(route, '/'));
        expect_lines(RUN(ON_CPU, model.text, name), 0, 1);
        expect_close_json(result_at(0, name), json_object_get(recorded, "reply"));
        count++;
    }
    cr_assert_gt(count, 5);
}

Test(predict_command, walks_folders_in_order_and_goes_on_past_a_bad_input)
{
    copy_file(PICTURE, scratch_path("pets/b/caf\xe9 \"\n.png").text);
    copy_file(PICTURE, "pets/c");
    write_text("pets/a.png", "not a picture");
    write_text("pets/.DS_Store", "clutter");
    write_text("pets/d.csv", "a,b\n1,2\n");
    cr_assert_eq(symlink("..", "pets/b/up") | symlink("gone", "pets/e") | mkfifo("pets/f", 0600) |
                     mkdir("empty", 0700),
                 0);
    const struct outcome *outcome = RUN(ON_CPU, BIRDS, "pets/", "absent.png", "empty", PICTURE);
    expect_lines(outcome, 1, 8);
    expect_contains(outcome->errors, "brine: 5 of 8 inputs failed\n");
    cr_expect_null(strchr(outcome->errors, '\r'));
    expect_failure_at(0, "pets/a.png", "unsupported_operation", "JPEG");
    expect_close_json(result_at(1, "pets/b/caf\xef\xbf\xbd \"\n.png"), result_at(7, PICTURE));
    expect_close_json(result_at(2, "pets/c"), result_at(7, PICTURE));
    expect_failure_at(3, "pets/d.csv", "invalid_argument", "only a model with columns");
    expect_failure_at(4, "pets/e", "not_found", "No such file");
    expect_failure_at(5, "absent.png", "not_found", "No such file");
    expect_failure_at(6, "empty", "not_found", "no files");
}

Test(predict_command, does_not_read_its_own_output)
{
    write_text("a.txt", "I loved it");
    expect_lines(RUN(ON_CPU, MOODS, "."), 0, 2); /* the other is the log */
    cr_expect_str_eq(text_at(json_array_get(lines, 1), "input"), "./errors.txt");
    expect_lines(RUN(ON_CPU, MOODS, "output.txt"), 1, 1);
    expect_failure_at(0, "output.txt", "invalid_argument", "the answers are written there");
}

static bool note_name(void *context, const char *path, const struct stat *status,
                      const struct error *fault)
{
    cr_assert(status && !fault);
    return json_array_append_new(context, json_string(path)) == 0;
}

Test(predict_command, lists_a_large_folder_in_parts)
{
    const size_t count = 50;
    for (size_t i = 0; i < count; i++) {
        write_text(scratch_path("many/%02zu", i * 7 % count).text, "");
    }
    lines = json_array();
    cr_assert(file_walk_run(&(struct file_walk){note_name, lines, 3}, "many"));
    cr_assert_eq(json_array_size(lines), count);
    for (size_t i = 0; i < count; i++) {
        cr_expect_eq(
            strtoul(json_string_value(json_array_get(lines, i)) + strlen("many/"), NULL, 10), i);
    }
}

Test(predict_command, reads_json_lines)
{
    char text[700 * 1000];
    snprintf(text, sizeof text,
             "\xef\xbb\xbf\"I loved it\"\r\n\n{\"inputs\": \"I loved it\"}\n{oops\n\"%*s\"\n"
             "[\"I loved it\"]",
             600 * 1000, "");
    write_text("texts.jsonl", text);
    write_text("long.txt", text);
    setenv("BRINE_API_KEYS", "for-the-server", true);
    expect_lines(RUN(ON_CPU, MOODS, "texts.jsonl", "long.txt", "--max-body-size=1K", "--parameters",
                     "{\"top_k\": 2}"),
                 1, 6);
    const json_t *expected = result_at(0, "texts.jsonl:1");
    cr_expect_eq(json_object_size(expected), 2);
    expect_close_json(result_at(1, "texts.jsonl:3"), expected);
    expect_failure_at(2, "texts.jsonl:4", "invalid_argument", "bad JSON");
    expect_failure_at(3, "texts.jsonl:5", "too_large", "--max-body-size");
    expect_close_json(json_array_get(result_at(4, "texts.jsonl:6"), 0), expected);
    expect_failure_at(5, "long.txt", "too_large", "--max-body-size");
}

Test(predict_command, tells_what_standard_input_holds)
{
    static const struct {
        const char *model;
        const char *content;
        size_t count;
        const char *first_input;
    } cases[] = {
        {MOODS, "I loved it\nand more\n", 1, "-"},
        {MOODS, "\"Loved\" it\n", 1, "-"},
        {MOODS, "[sic] it\n", 1, "-"},
        {MOODS, "{\n  \"inputs\": \"it\"\n}\n", 1, "-"},
        {MOODS, "\"it\"\n\"more\"\n", 2, "-:1"},
        {MOODS, "\n{\"text\": \"it\"}\n{\"text\": \"more\"}\n", 2, "-:2"},
        {SHOP, "\"city\",plan,spend €/month\nLagos,pro,1\nLagos,pro,2", 2, "-:2"},
        {SHOP, "[{\"city\": \"Lagos\", \"plan\": \"pro\",\n \"spend €/month\": 1}]", 1, "-"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text("piped", cases[i].content);
        use_as_input(open("piped", O_RDONLY));
        expect_lines(RUN(ON_CPU, cases[i].model, "-"), 0, cases[i].count);
        cr_expect(result_at(0, cases[i].first_input));
    }
    use_as_input(open(PICTURE, O_RDONLY));
    expect_lines(RUN(ON_CPU, BIRDS, "-"), 0, 1);
}

/* The bad row makes the others run apart, and they must still see the table's decimal mark. */
Test(predict_command, reads_a_tables_numbers_by_one_decimal_mark)
{
    write_text("point.csv",
               "city;plan;spend €/month\nLagos;pro;80.500\nLagos;pro;x\nLagos;pro;80.5\n");
    write_text("comma.csv", "city;plan;spend €/month\nLagos;pro;80.500\nLagos;pro;80,500\n");
    write_text("mixed.csv", "city;plan;spend €/month\nLagos;pro;80,500\nLagos;pro;80.5\n");
    expect_lines(RUN(ON_CPU, SHOP, "point.csv", "comma.csv", "mixed.csv"), 1, 7);
    expect_close_json(result_at(0, "point.csv:2"), result_at(2, "point.csv:4"));
    expect_failure_at(3, "comma.csv:2", "invalid_argument", "may group thousands");
    expect_close_json(result_at(4, "comma.csv:3"), result_at(2, "point.csv:4"));
    expect_failure_at(5, "mixed.csv:2", "invalid_argument", "may group thousands");
}

Test(predict_command, answers_each_row_of_a_table_past_the_bad_ones)
{
    enum {
        ROW_COUNT = 9000, /* they fill the reader's buffer more than once */
        KINDS = 5,
        BAD_EVERY = 997
    };
    FILE *file = fopen("shop.csv", "w");
    fputs("\xef\xbb\xbfnote," SHOP_HEADER "\r\n", file);
    for (int i = 0; i < ROW_COUNT; i++) {
        fprintf(file, "\"two\r\nlines\",\"Paris, TX\",pro,%d%s\r\n", 70 + 5 * (i % KINDS),
                i % BAD_EVERY == BAD_EVERY - 1 ? " euros" : "");
    }
    fputs("\"open,Lagos,pro,1\r\n\r\nclosed,Lagos,pro,1\r\n", file);
    fclose(file);
    write_text("other.csv", "city,plan\nLagos,pro\nLagos,pro\n");
    write_text("none.csv", SHOP_HEADER "\n");
    expect_lines(RUN(ON_CPU, SHOP, "shop.csv", "none.csv", "other.csv"), 1, ROW_COUNT + 3);
    for (size_t i = 0; i < ROW_COUNT; i++) {
        char input[32];
        snprintf(input, sizeof input, "shop.csv:%zu", 2 + 2 * i);
        if (i % BAD_EVERY == BAD_EVERY - 1) {
            cr_expect_eq(strncmp(text_at(json_array_get(lines, i), "error"), "column 'spend", 13),
                         0);
            expect_failure_at(i, input, "invalid_argument", "euros' is not a number");
        } else {
            expect_close_json(result_at(i, input),
                              json_object_get(json_array_get(lines, i % KINDS), "result"));
        }
    }
    expect_failure_at(ROW_COUNT, "shop.csv:18002", "invalid_argument", "quote that is not closed");
    cr_expect(result_at(ROW_COUNT + 1, "shop.csv:18004"));
    expect_failure_at(ROW_COUNT + 2, "other.csv", "invalid_argument", "lacks 'spend");
}

Test(predict_command, answers_a_line_before_the_next_arrives)
{
    const char *const firsts[] = {SHOP_HEADER "\nLagos,pro,1\nLag",
                                  "{\"city\": null, \"plan\": null, \"spend €/month\": 1}\n{"};
    const char *const rests[] = {"os,pro,2\n",
                                 "\"city\": null, \"plan\": null, \"spend €/month\": 2}"};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        int input[2];
        int output[2];
        cr_assert_eq(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
        use_as_input(input[0]);
        pid_t process = program_start(ARGUMENTS(ON_CPU, SHOP, "-"), output[1], create_log());
        FILE *answers = fdopen(output[0], "r");
        char line[256];
        dprintf(input[1], "%s", firsts[i]);
        expect_contains(fgets(line, sizeof line, answers), "\"result\"");
        dprintf(input[1], "%s", rests[i]);
        close(input[1]);
        expect_contains(fgets(line, sizeof line, answers), "\"result\"");
        cr_expect_eq(program_await_status(process), 0);
        fclose(answers);
    }
}

static off_t write_many_lines(const char *path, const char *header, const char *line, int count)
{
    FILE *file = fopen(path, "w");
    fputs(header, file);
    for (int i = 0; i < count; i++) {
        fputs(line, file);
    }
    off_t size_bytes = ftello(file);
    fclose(file);
    return size_bytes;
}

/* The program shares this process's offset in the file, which shows how far it has read. */
static int close_unread_output(void)
{
    off_t size_bytes = write_many_lines("texts", "", "\"I loved it\"\n", 200 * 1000);
    use_as_input(open("texts", O_RDONLY));
    int output[2];
    cr_assert_eq(pipe2(output, O_CLOEXEC), 0);
    pid_t process = program_start(ARGUMENTS(ON_CPU, MOODS, "-"), output[1], create_log());
    cr_assert_eq(read(output[0], &(char){0}, 1), 1);
    usleep(300 * 1000);
    close(output[0]);
    int status = program_await_status(process);
    cr_expect_lt(lseek(STDIN_FILENO, 0, SEEK_CUR), size_bytes / 4);
    return status;
}

Test(predict_command, waits_for_a_slow_reader_and_stops_at_a_closed_pipe)
{
    signal(SIGPIPE, SIG_DFL);
    cr_expect_eq(close_unread_output(), 128 + SIGPIPE);
    signal(SIGPIPE, SIG_IGN);
    cr_expect_eq(close_unread_output(), 1);
    char *log = read_file("log.txt", NULL);
    expect_contains(log, "cannot write to standard output");
    free(log);
}

Test(predict_command, refuses_nothing_for_lack_of_room)
{
    write_many_lines("texts.jsonl", "", "\"I loved it and I loved it\"\n", 3000);
    setenv("BRINE_MAX_QUEUE_REQUESTS", "1", true);
    expect_lines(RUN(ON_CPU, MOODS, "texts.jsonl"), 0, 3000);
    /* This limit leaves too little for one call of 1,024 rows. */
    write_many_lines("shop.csv", SHOP_HEADER "\n", "Lagos,pro,1\n", 5000);
    expect_lines(RUN(ON_CPU, SHOP, "shop.csv", "--memory-limit=100K"), 0, 5000);
}

Test(predict_command, shows_its_progress_on_a_terminal)
{
    int screen;
    int terminal;
    cr_assert_eq(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
    write_text("a.txt", "it");
    write_text("b.txt", "it");
    pid_t process =
        program_start(ARGUMENTS(ON_CPU, MOODS, "a.txt", "b.txt"), create_log(), terminal);
    cr_assert_eq(program_await_status(process), 0);
    char shown[4096] = "";
    FILE *file = fdopen(screen, "r");
    size_t length = fread(shown, 1, sizeof shown - 1, file);
    fclose(file);
    expect_contains(shown, " 50% [============            ] 1 done");
    cr_expect_str_eq(shown + length - strlen("\r\033[K"), "\r\033[K");
}

Test(predict_command, refuses_at_once_what_can_answer_nothing)
{
    static const struct {
        const char *arguments[5];
        int status;
        const char *words;
    } cases[] = {
        {{"predict", IRIS}, 2, "usage: brine predict PATH INPUT..."},
        {{"predict", TASK_MODELS, PICTURE}, 1, "name one of them: birds, embedder"},
        {{"predict", DIGITS_FOLDER, PICTURE}, 1, "takes tensors"},
        {{"predict", "absent.pt", PICTURE}, 1, "absent.pt"},
        {{"predict", BIRDS, PICTURE, "--parameters=top_k"}, 1, "--parameters is not valid JSON"},
        {{"predict", BIRDS, PICTURE, "--parameters=1"}, 1, "must be an object"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct outcome *outcome = program_run(cases[i].arguments);
        expect_lines(outcome, cases[i].status, 0);
        expect_contains(outcome->errors, cases[i].words);
    }
}
