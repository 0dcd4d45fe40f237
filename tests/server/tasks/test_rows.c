/* Tabular models, whose recorded answers are those of pandas, scikit-learn and PyTorch. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"
#include "tests/server/harness/program.h"
#include "tests/server/harness/tasks.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#define MODELS (SOURCE_DIR "/tests/data/rows/models")
#define MODEL(name) (SOURCE_DIR "/tests/data/rows/models/" name)
#define REGRESSOR "/predictions/regressor"
#define SHOP "/predictions/embeddings"
#define CHURN "/predictions/column_transformer"
#define HEADER "age,bmi,bp,s5\n"
#define ROW "{\"age\": 50, \"bmi\": 26.5, \"bp\": 90, \"s5\": 4}"
#define CUSTOMER_HEADER "age,spend €/month,joined,city,plan,seats,is_member\n"
#define CUSTOMER CUSTOMER_HEADER "30,50,1600000050,Kraków,pro,5,True\n"
#define FORM_TYPE "Content-Type: multipart/form-data; boundary=edge"
#define PART(name, content) \
    "--edge\r\nContent-Disposition: form-data; name=" name "\r\n\r\n" content "\r\n"

TestSuite(rows, .fini = scratch_remove);

static json_t *load_cases(void)
{
    json_t *cases = json_load_file(source_path("tests/data/rows/cases.json").text, 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    return cases;
}

static json_t *answer_to(const char *path, const char *body)
{
    const struct response *response = FETCH(.path = path, .body = body);
    cr_assert_eq(response->status, 200, "%s: %s", body, response->body);
    return json_incref(response->json);
}

static void expect_answer(const char *path, const char *body, const json_t *expected)
{
    json_t *answer = answer_to(path, body);
    cr_expect(json_equal(answer, expected), "%s", body);
    json_decref(answer);
}

Test(rows, get_the_answers_of_the_python_libraries)
{
    SERVE(MODELS);
    json_t *cases = load_cases();
    size_t i;
    const json_t *recorded;
    json_array_foreach(cases, i, recorded)
    {
        expect_recorded_reply(fetch(task_request_of(recorded)), recorded);
    }
    json_decref(cases);
    server_stop();
}

/* 301 rows leave the program that takes 3 to 50 a last part of one. */
Test(rows, keep_their_order_through_many_parts)
{
    SERVE(MODELS);
    json_t *cases = load_cases();
    size_t i;
    const json_t *recorded;
    json_array_foreach(cases, i, recorded)
    {
        json_t *rows = json_loads(text_at(recorded, "text"), 0, NULL);
        json_t *many =
            json_pack("{s:s, s:[], s:[]}", "path", text_at(recorded, "path"), "json", "reply");
        for (size_t row = 0; json_is_array(rows) && row < 301; row++) {
            size_t pick = row * row % 7 % json_array_size(rows);
            json_array_append(json_object_get(many, "json"), json_array_get(rows, pick));
            json_array_append(json_object_get(many, "reply"),
                              json_array_get(json_object_get(recorded, "reply"), pick));
        }
        if (json_is_array(rows)) {
            expect_recorded_reply(fetch(task_request_of(many)), many);
        }
        json_decref(many);
        json_decref(rows);
    }
    json_decref(cases);
    server_stop();
}

Test(rows, give_one_answer_however_they_are_written)
{
    SERVE(MODEL("regressor"));
    json_t *expected = answer_to(REGRESSOR, HEADER "50,26.5,90,4\n");
    const char *const bodies[] = {
        HEADER "50,26.5,90,4",
        "\n" HEADER "\n  \n50,26.5,90,4\n\n\n",
        "age,bmi,bp,s5\r50,26.5,90,4\r",
        "age, bmi, bp, s5\n50, 26.5, 90 , \"4\" \n",
        "\xef\xbb\xbf\"age\",bmi,bp,s5,,\r\n+50,2.65e1,90.,4.0,,\r\n",
        "sep=;\r\nage;bmi;bp;s5\r\n50;26,5;90;4\r\n",
        "age;bmi;bp;s5;a,b,c,d,e,f,g\n50;26.5;90;4;5'11\" caf\xe9\n",
        "age;bmi;bp;s5\n50;26,500;90;4\n",
        "age;bmi;bp;s5\n50;26.500;90.0;4\n",
        "s5|bp|bmi|age\n4|90|26.5|50\n",
        "[" ROW "]\n",
        "\xef\xbb\xbf{\"parameters\": {}, \"inputs\": [" ROW "]}",
        "[{\"\\u0061ge\":\"50\",\"x\":{\"age\":[\"}\"]},\"bmi\":26.5,\"bp\":90,\"s5\":4}]",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        expect_answer(REGRESSOR, bodies[i], expected);
    }
    expect_answer(REGRESSOR, "{\"inputs\": " ROW "}", json_array_get(expected, 0));
    json_t *two = answer_to(REGRESSOR, HEADER "50,26.5,90,4\n50,0.125,90,4\n");
    expect_answer(REGRESSOR, "age;bmi;bp;s5\n50;26.500;90;4\n50;0.125;90;4\n", two);
    json_decref(two);
    cr_expect(json_equal(FETCH(.path = REGRESSOR, .body = "age;bmi;bp;s5\n50;26.500;90;4\n",
                               .headers = {"Content-Type: text/csv; decimal=."})
                             ->json,
                         expected));
    const char *form = PART("data", HEADER "50,26.5,90,4") "--edge--\r\n";
    cr_expect(
        json_equal(FETCH(.path = REGRESSOR, .body = form, .headers = {FORM_TYPE})->json, expected));
    json_decref(expected);
    server_stop();
}

Test(rows, a_category_in_another_spelling_is_not_an_unknown_one)
{
    SERVE(MODEL("embeddings"));
    json_t *answers = answer_to(SHOP, "city,plan,spend €/month\nKraków,pro,80\n Kraków ,pro,80\n"
                                      "Krako\xcc\x81w,pro,80\nŁódź,pro,80\n");
    expect_close_json(json_array_get(answers, 1), json_array_get(answers, 0));
    expect_close_json(json_array_get(answers, 2), json_array_get(answers, 0));
    cr_expect_not(json_equal(json_array_get(answers, 3), json_array_get(answers, 0)));
    json_decref(answers);
    server_stop();
}

/* read_csv() keeps the space after a comma, and astype(str) makes texts of booleans. */
Test(rows, a_category_is_found_however_it_was_fitted)
{
    struct path folder = copy_model(MODEL("regressor"), "regressor");
    update_json(folder, "brine.json",
                "{'columns': [{'name': 'work', 'categories': [' state', 'own'], 'unknown': 0}, "
                "{'name': 'vip', 'categories': ['False', 'True'], 'unknown': 0}]}");
    SERVE(folder.text);
    json_t *expected = answer_to(REGRESSOR, "work,vip\n state,True\nown,False\n");
    expect_answer(REGRESSOR, "work,vip\nstate,TRUE\n own,FALSE\n", expected);
    expect_answer(REGRESSOR,
                  "[{\"work\": \"state\", \"vip\": true}, {\"work\": \"own\", \"vip\": false}]",
                  expected);
    json_t *unknown = answer_to(REGRESSOR, "work,vip\nother,True\nown,maybe\n");
    cr_expect_not(json_equal(json_array_get(unknown, 0), json_array_get(expected, 0)));
    cr_expect_not(json_equal(json_array_get(unknown, 1), json_array_get(expected, 1)));
    json_decref(unknown);
    json_decref(expected);
    server_stop();
}

Test(rows, a_fault_names_its_row_and_column)
{
    SERVE(MODELS);
    const struct refusal refusals[] = {
        {REGRESSOR, "", NULL, "send rows in JSON or CSV"},
        {REGRESSOR, HEADER, NULL, "a header but no rows"},
        {REGRESSOR, "50,26.5,90,4\n", NULL, "That line lacks 'age', 'bmi', 'bp', 's5'"},
        {REGRESSOR, "age,bmi,bp,s550,26.5,90,4", NULL, "curl's -d drops a file's line breaks"},
        {REGRESSOR, "age,bmi,bp,s5,bp\n1,2,3,4,5\n", NULL, "has the column 'bp' twice"},
        {REGRESSOR, "\xff\xfe" HEADER, NULL, "UTF-16"},
        {REGRESSOR, "PK\3\4", NULL, "a workbook"},
        {REGRESSOR, HEADER "1,2,3,4\n\n1,2,high,4\n", NULL,
         "row 1, on line 4: column 'bp': 'high' is not a number"},
        {REGRESSOR, HEADER "1,,3,4\n1,2,3,4\n", NULL,
         "row 0, on line 2: column 'bmi': the value is missing"},
        {REGRESSOR, HEADER "1,\"2,500\",3,4\n", NULL, "'2,500' is not a number"},
        {REGRESSOR, "age;bmi;bp;s5\n1;2.500,5;3;4\n", NULL, "'2.500,5' is not a number"},
        {REGRESSOR, "age;bmi;bp;s5\n1;2.500;3;4,5\n", NULL, "'2.500' may group thousands"},
        {REGRESSOR, "age;bmi;bp;s5\n1;2.500;3;4\n", NULL, "'bmi': '2.500' may group thousands"},
        {REGRESSOR, "age;bmi;bp;s5;v\n1;-12.500;3;4;1.5\n", NULL, "'-12.500' may group"},
        {REGRESSOR, "age;bmi;bp;s5\n1;2.500;3;4\n1;2,5;3;4\n", NULL, "line 2: column 'bmi'"},
        {REGRESSOR, "age;bmi;bp;s5\n1;2,500;3;4\n1;2.5;3;4\n", NULL, "'2,500' may group"},
        {CHURN,
         "age;spend €/month;joined;city;plan;seats;is_member\n30;50;1;Lagos;pro;1.000;True\n", NULL,
         "'1.000' may group"},
        {REGRESSOR, HEADER "1,2,3,4\n,,,\n", NULL, "line 3: all the row's fields are empty"},
        {REGRESSOR, "Patients\r\n" HEADER, NULL, "It begins 'Patients'"},
        {REGRESSOR, HEADER "1,inf,3,4\n", NULL, "'inf' is not finite"},
        {REGRESSOR, HEADER "1,1e60,3,4\n", NULL, "'1e60' is too large"},
        {REGRESSOR, HEADER "1,2,3\n", NULL, "the row has 3 fields, and the header 4"},
        {REGRESSOR, HEADER "1,2,5,3,4\n", NULL, "the row has 5 fields"},
        {REGRESSOR, HEADER "1,\"2,3,4\n", NULL, "the quote that opens field 2 is not closed"},
        {REGRESSOR, HEADER "1,\"2\"5,3,4\n", NULL, "field 2 goes on after its closing quote"},
        {REGRESSOR, "[]", NULL, "the list of rows is empty"},
        {REGRESSOR, "[[1, 2, 3, 4]]", NULL, "row 0: expected an object"},
        {REGRESSOR, "[" ROW ", {\"age\": 1}]", NULL, "row 1: column 'bmi' is absent"},
        {REGRESSOR, "[" ROW ",]", NULL, "row 1: expected an object"},
        {REGRESSOR, "[" ROW, NULL, "expected ',' or ']'"},
        {REGRESSOR, ROW " x", NULL, "bad JSON at line 1, column 45"},
        {REGRESSOR, "{'age': 1}", NULL, "in double quotes"},
        {REGRESSOR, "{\"age\": 1, \"age\": 2}", NULL, "column 'age': it is given twice"},
        {REGRESSOR, "{\"age\": null}", NULL, "column 'age': the value is missing"},
        {REGRESSOR, "{\"age\": {\"0\": 50}}", NULL, "orient=\"records\""},
        {REGRESSOR, "{\"inputs\": " ROW ", \"top_k\": 1}", NULL, "has 'top_k'"},
        {REGRESSOR, PART("data", ROW) PART("data", ROW) "--edge--\r\n", FORM_TYPE, "has 2 inputs"},
        {CHURN, "{\"top_k\": 1}", NULL, "'top_k' is an option"},
        {CHURN, "{\"agee\": 1}", NULL, "column 'age' is absent: send null"},
        {CHURN, CUSTOMER_HEADER "30,50,1,Lagos,gold,5,True\n", NULL,
         "column 'plan': 'gold' is none of its categories: 'basic', 'plus', 'pro'"},
        {CHURN, CUSTOMER_HEADER "30,50,1,Lagos,pro,6,True\n", NULL, "categories: 1, 5, 20"},
        {SHOP, "city,plan,spend €/month\nKrak\xf3w,pro,1\n", NULL, "is not UTF-8"},
        {SHOP, "city,plan,spend \x80/month\nLagos,pro,1\n", NULL, "It is not UTF-8"},
    };
    expect_refusals(refusals, COUNT_OF(refusals));
    server_stop();
}

Test(rows, a_single_logit_answers_for_both_classes)
{
    SERVE(MODEL("column_transformer"));
    json_t *both = answer_to(CHURN, CUSTOMER);
    json_t *best = answer_to(CHURN "?top_k=1", CUSTOMER);
    json_t *raw = answer_to(CHURN "?function_to_apply=none", CUSTOMER);
    double leaves = json_number_value(json_object_get(json_array_get(both, 0), "leaves"));
    double logit = json_number_value(json_object_get(json_array_get(raw, 0), "leaves"));
    cr_expect_float_eq(1 / (1 + exp(-logit)), leaves, 1e-6);
    cr_expect_eq(json_object_size(json_array_get(raw, 0)), 1);
    cr_expect_eq(json_object_size(json_array_get(best, 0)), 1);
    cr_expect(json_object_get(json_array_get(best, 0), leaves > 0.5 ? "leaves" : "stays"));
    expect_json(
        json_object_get(FETCH(.path = "/v2/models/column_transformer/task")->json, "columns"),
        "['age', 'spend €/month', 'joined', 'city', 'plan', 'seats', 'is_member']");
    json_decref(both);
    json_decref(best);
    json_decref(raw);
    server_stop();
}

Test(rows, a_request_has_a_limit)
{
    struct path folder = copy_model(MODEL("regressor"), "regressor");
    write_text(path_in(folder, "brine.json").text, "{\"columns\": [\"a\", \"a\", \"a\", \"a\"]}");
    SERVE(folder.text);
    size_t size_bytes = (size_t)2 * (1 + 1000 * 1000 + 1);
    char *body = malloc(size_bytes);
    for (size_t i = 0; i < size_bytes; i++) {
        body[i] = (i < 2 ? "a\n" : "1\n")[i % 2];
    }
    expect_error(FETCH(.path = REGRESSOR, .body = body, .body_bytes = size_bytes), 413, "too_large",
                 "over 1000000 rows");
    free(body);
    server_stop();
}

Test(rows, a_reload_may_not_need_a_new_column)
{
    struct path folder = copy_model(MODEL("regressor"), "regressor");
    SERVE(folder.text, "--model-control");
    write_text(path_in(folder, "brine.json").text,
               "{\"columns\": [\"age\", \"bmi\", \"bp\", \"s6\"]}");
    expect_error(FETCH(.path = "/v2/repository/models/regressor/load", .body = ""), 400,
                 "invalid_argument", "needs another column, 's6'");
    cr_expect_eq(FETCH(.path = REGRESSOR, .body = ROW)->status, 200);
    server_stop();
}

Test(rows, wrong_columns_stop_the_load)
{
    static const struct {
        const char *model;
        const char *columns; /* in which ' stands for " */
        const char *words;
    } cases[] = {
        {"regressor", "[]", "\"columns\" must be a list"},
        {"regressor", "['a', 'b', 'c', 'd', 'y']",
         "make 5 features, but the input 'input' takes 4"},
        {"regressor", "['a', 7]", "[1]: expected a name"},
        {"regressor", "[{'name': 'a', 'mean': 1}]",
         "unknown key \"mean\". The keys here are: name"},
        {"regressor", "[{'name': 'a', 'unknown': 0}]", "unknown key \"unknown\""},
        {"regressor", "[{'name': 'a', 'scale': 0}]", "\"scale\" must be other than 0"},
        {"regressor", "[{'name': 'a', 'center': [1, 2]}]", "or a list of 1"},
        {"regressor", "[{'name': 'a', 'clip': [1, 0]}]", "[least, most]"},
        {"regressor", "[{'name': 'a', 'missing': 'mean'}]", "\"missing\" must be a number"},
        {"regressor", "[{'name': 'a', 'categories': []}]", "a list of different values"},
        {"regressor", "[{'name': 'a', 'categories': [1, true]}]", "a list of different values"},
        {"regressor", "[{'name': 'a', 'categories': ['x'], 'drop': 'y'}]", "one of the categories"},
        {"regressor", "[{'name': 'a', 'categories': ['x'], 'unknown': 1}]", "must be 0"},
        {"regressor", "[{'name': 'a', 'categories': ['x'], 'encoding': 'hash'}]", "encoding"},
        {"embeddings", "['a']", "must name one of the model's: x_cat, x_cont"},
        {"embeddings", "[{'name': 'a', 'input': 'x_cat', 'scale': 2}]", "takes integers"},
        {"embeddings", "[{'name': 'a', 'input': 'x_cat', 'missing': 0.5}]", "a whole number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct path folder = scratch_path("case%zu/", i);
        copy_file(source_path("tests/data/rows/models/%s/model.pt2", cases[i].model).text,
                  scratch_path("case%zu/model.pt2", i).text);
        char text[256];
        snprintf(text, sizeof text, "{'columns': %s}", cases[i].columns);
        for (char *quote = text; (quote = strchr(quote, '\''));) {
            *quote = '"';
        }
        write_text(scratch_path("case%zu/brine.json", i).text, text);
        const struct outcome *outcome = RUN("check", "--device", "cpu", folder.text);
        cr_expect_eq(outcome->status, 1, "%s", text);
        expect_contains(outcome->errors, cases[i].words);
    }
}
