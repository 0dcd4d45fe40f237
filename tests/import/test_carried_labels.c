/* Labels that a training script saved in its checkpoint. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>

TestSuite(carried_labels, .fini = scratch_remove);

static struct path folder_with(const char *name)
{
    copy_file(source_path("tests/data/labels/%s.pt", name).text,
              scratch_path("%s/model.pt", name).text);
    return scratch_path("%s", name);
}

static void expect_labels(struct path path, size_t count, const char *first, const char *last)
{
    struct model_definition *definition = must_import(path);
    cr_assert_eq(definition->label_count, count, "%s", path.text);
    if (count > 0) {
        cr_expect_str_eq(definition->labels[0], first, "%s", path.text);
        cr_expect_str_eq(definition->labels[count - 1], last, "%s", path.text);
    }
    model_definition_destroy(definition);
}

Test(carried_labels, are_found_in_each_form_and_place)
{
    static const char *const names[] = {
        "class_to_idx",  "classes",       "class_names", "idx_to_class",
        "from_json",     "namespace",     "numpy_array", "numpy_objects",
        "numpy_scalars", "label_encoder", "two_namings", "attribute",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        expect_labels(folder_with(names[i]), 3, "ant", "émeu");
    }
    expect_labels(fixture_path("head_fc"), 5, "ant", "émeu");
    struct model_definition *definition = must_import(fixture_path("head_lightning"));
    cr_expect(has_note(definition, "the labels are the checkpoint's \"hyper_parameters.classes\""));
    model_definition_destroy(definition);
}

Test(carried_labels, what_only_looks_like_them_is_not_used)
{
    static const char *const names[] = {"set", "targets", "feature_encoder", "placeholders"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        expect_labels(folder_with(names[i]), 0, NULL, NULL);
    }
}

Test(carried_labels, a_single_score_is_that_of_the_second_class)
{
    struct model_definition *definition = must_import(folder_with("binary"));
    cr_assert_eq(definition->label_count, 1);
    cr_expect_str_eq(definition->labels[0], "bee");
    cr_expect_str_eq(definition->negative_label, "ant");
    model_definition_destroy(definition);
}

Test(carried_labels, each_model_in_a_file_has_its_own)
{
    struct path folder = folder_with("two_models");
    update_json(folder, "brine.json", "{'weights': 'student'}");
    expect_labels(folder, 3, "ant", "émeu");
    update_json(folder, "brine.json", "{'weights': 'teacher'}");
    expect_labels(folder, 3, "émeu", "ant");
}

Test(carried_labels, files_outrank_them_unless_they_hold_placeholders)
{
    struct path folder = folder_with("class_to_idx");
    update_json(folder, "config.json", "{'id2label': {'0': 'only'}}");
    expect_labels(folder, 3, "ant", "émeu");
    update_json(folder, "config.json",
                "{'id2label': {'0': 'LABEL_0', '1': 'LABEL_1', '2': 'LABEL_2'}}");
    expect_labels(folder, 3, "ant", "émeu");
    update_json(folder, "config.json", "{'id2label': {'0': 'a', '1': 'b', '2': 'c'}}");
    expect_labels(folder, 3, "a", "c");
    write_text(path_in(folder, "labels.txt").text, "x\ny\nz\n");
    expect_labels(folder, 3, "x", "z");
}

static void expect_numbered(const char *name, const char *reason)
{
    struct model_definition *definition = must_import(folder_with(name));
    cr_expect_eq(definition->label_count, 0, "%s", name);
    cr_expect(has_note(definition, reason), "%s", name);
    model_definition_destroy(definition);
}

Test(carried_labels, those_that_do_not_fit_leave_the_classes_numbered)
{
    expect_numbered("from_one", "no label for class 0");
    expect_numbered("two_orders",
                    "\"class_to_idx\" and \"classes\" put the same classes in different orders");
    expect_numbered("too_few",
                    "\"hyper_parameters.classes\" names 2 classes, but the model scores 3");

    struct path folder = scratch_path("from_one");
    write_text(path_in(folder, "labels.txt").text, "x\ny\nz\n");
    expect_labels(folder, 3, "x", "z");
}

Test(carried_labels, a_key_can_be_ignored)
{
    struct path folder = folder_with("class_to_idx");
    update_json(folder, "brine.json", "{'ignore': ['class_to_idx']}");
    expect_labels(folder, 0, NULL, NULL);
}
