#include "api/wire/multipart.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define FORM "multipart/form-data; boundary=b"
#define PART(name, content) \
    "--b\r\nContent-Disposition: form-data; name=" name "\r\n\r\n" content "\r\n"
#define END "--b--\r\n"

static struct error error;

/* The inputs found, with a bar between them, or NULL. */
static const char *find(const char *type, const char *body)
{
    static char content[64];
    struct upload form = {span_of(body), span_of(type)};
    struct upload inputs[MAX_FORM_INPUT_COUNT];
    json_t *options = NULL;
    size_t count =
        multipart_find_inputs(&form, (const char *[]){"image", NULL}, inputs, &options, &error);
    json_decref(options);
    if (count == 0) {
        return NULL;
    }
    char *end = content;
    for (size_t i = 0; i < count; i++) {
        end += sprintf(end, "%s%.*s", i > 0 ? "|" : "", (int)inputs[i].content.size_bytes,
                       inputs[i].content.bytes);
    }
    return content;
}

Test(multipart, finds_the_input_as_clients_spell_it)
{
    static const char *const forms[][3] = {
        {FORM, PART("\"data\"", "x") END, "x"},
        {FORM, PART("note", "no") PART("body", "x") PART("z", "no") END, "x"},
        {FORM, PART("\"file\"", "x") END, "x"},
        {FORM, PART("data", "") END, ""},
        {FORM, PART("data", "x") PART("image", "no") PART("data", "y") END, "x|y"},
        {FORM, PART("z; filename=z", "no") PART("image", "x") END, "x"},
        {FORM, PART("a; filename=a", "x") PART("z", "no") PART("b; filename=b", "y") END, "x|y"},
        {FORM, PART("data", "\r\na\r\n-b --b\r\n") END, "\r\na\r\n-b --b\r\n"},
        {FORM, "preamble\r\n" PART("data", "x") END "epilogue", "x"},
        {FORM, "--b \t\r\n\r\nx\r\n--b--", "x"},
        {FORM, PART("z; filename=\"a;name=data\"", "no") PART("data; filename=z", "x") END, "x"},
        {"Multipart/Form-Data;charset=utf-8; Boundary=\"a;b c\"",
         "--a;b c\r\ncontent-disposition:form-data;NAME=data\r\n\r\nx\r\n--a;b c--", "x"},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        const char *content = find(forms[i][0], forms[i][1]);
        cr_assert_not_null(content, "form %zu: %s", i, error.message);
        cr_expect_str_eq(content, forms[i][2], "form %zu", i);
    }
}

Test(multipart, refuses_a_malformed_form_with_the_cause)
{
    static const char *const forms[][3] = {
        {"multipart/form-data", PART("data", "x") END, "needs a boundary"},
        {FORM, "x", "does not hold the boundary"},
        {FORM, PART("data", "x"), "ends before its closing boundary"},
        {FORM, "--b\n\nx\n--b--\n", "CRLF"},
        {FORM, "--bb\r\n\r\nx\r\n" END, "not alone on its line"},
        {FORM, "--b\r\nx\r\n\r\nx\r\n" END, "no colon"},
        {FORM, "--b\r\nA: b\r\n" END, "no empty line"},
        {FORM, "--b\r\nContent-Transfer-Encoding: base64\r\n\r\neA==\r\n" END, "as they are"},
        {FORM, END, "none among its 0"},
        {FORM, PART("a", "x") PART("b", "y") END, "none among its 2"},
        {FORM, PART("data", "x") PART("a", "\xff") END, "'a' is not UTF-8"},
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        cr_expect_null(find(forms[i][0], forms[i][1]), "form %zu", i);
        cr_expect(strstr(error.message, forms[i][2]), "form %zu: %s", i, error.message);
    }
}
