/* `head` in brine.json. tests/models compares the fixtures named head_* with PyTorch. */
#include "engine/core/allocate.h"
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define INVALID ERROR_INVALID_ARGUMENT
#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION

TestSuite(own_heads, .fini = scratch_remove);

static struct path set_head(struct path folder, const char *layers)
{
    char changes[512];
    snprintf(changes, sizeof changes, "{'head': %s}", layers);
    update_json(folder, "brine.json", changes);
    return folder;
}

static struct path with_head(const char *fixture, const char *layers)
{
    return set_head(copy_fixture(fixture), layers);
}

static struct path refused_with_head(const char *name, const char *layers)
{
    copy_file(refused_path(name).text, scratch_path("%s/model.pt", name).text);
    return set_head(scratch_path("%s", name), layers);
}

static struct path without_head(const char *fixture)
{
    struct path folder = copy_fixture(fixture);
    write_text(path_in(folder, "brine.json").text, "{}");
    return folder;
}

Test(own_heads, a_refusal_has_the_list_to_fill_in)
{
    static const char *const cases[][2] = {
        {"head_fc", "{\"head\": [\"Linear\", \"?\", \"?\", \"Linear\"]}"},
        {"head_last_layer", "{\"head\": [\"Linear\", \"?\", \"?\", \"Linear\"]}"},
        {"head_lightning", "{\"head\": [\"Linear\"]}"},
        {"head_own_pool",
         "{\"head\": [\"?\", \"?\", \"BatchNorm1d\", \"Linear\"]}. The backbone gives a map"},
        {"head_attributes", "{\"head\": [\"hidden: Linear\", \"?\", \"out: Linear\", \"?\"]}"},
        {"head_first_token", "{\"head\": [\"?\", \"drop: ?\", \"out: Linear\"]}. The first ?"},
        {"head_bert", "{\"head\": [\"Linear\", \"?\", \"Linear\", \"?\"]}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(without_head(cases[i][0]), UNSUPPORTED, cases[i][1]);
    }
}

Test(own_heads, a_run_of_an_own_class_must_say_what_its_classifier_reads)
{
    struct path step = copy_model(fixture_path("bert_sequence").text, "run/checkpoint-4");
    struct path run = path_in(step, "..");
    write_text(path_in(step, "training_args.bin").text, "");
    model_definition_destroy(must_import(run));
    update_json(step, "config.json", "{'architectures': ['BertForMaskedLM']}");
    expect_refusal(run, UNSUPPORTED, "do not show what its classifier reads");
    struct model_definition *definition =
        must_import(set_head(run, "['last_hidden_state[:, 0]', 'Linear']"));
    cr_expect(has_note(definition, "the head is classifier (Linear)"));
    model_definition_destroy(definition);
}

Test(own_heads, a_blank_is_never_served)
{
    expect_refusal(with_head("head_fc", "['Linear', '?', '?', 'Linear']"), INVALID,
                   "head[1] to \"?\": that is a blank");
    expect_refusal(with_head("head_first_token", "['pooler_output', 'drop: ?', 'Linear']"), INVALID,
                   "that is a blank");
}

Test(own_heads, a_list_must_agree_with_the_file)
{
    static const char *const cases[][3] = {
        {"head_fc", "['Linear', 'Dropout', 'Linear']", "2 layers without weights just before fc.3"},
        {"head_fc", "['ReLU', 'Linear', 'ReLU', 'Dropout', 'Linear']", "just before fc.0"},
        {"head_fc", "['Linear', 'ReLU', 'Dropout', 'Linear', 'Tanh']", "after fc.3"},
        {"head_fc", "['Linear', 'ReLU', 'Dropout']", "no layer for the weights of fc.3"},
        {"head_fc", "['Linear', 'ReLU', 'Dropout', 'Linear', 'Linear']", "no weights left"},
        {"head_fc", "['Linear', 'BatchNorm1d', 'ReLU', 'Linear']", "which are those of a Linear"},
        {"head_pickled", "['Linear', 'ELU', 'Dropout', 'Linear']",
         "classifier.act, classifier.out"},
        {"head_attributes", "['Linear', 'SiLU', 'Linear']", "whether hidden or out comes first"},
        {"head_attributes", "['fc1: Linear', 'SiLU', 'Linear']", "no weights left for its \"fc1\""},
        {"head_own_pool", "['Identity', 'Identity', 'BatchNorm1d', 'Linear']",
         "The backbone gives a map"},
        {"head_first_token", "['Dropout', 'Linear']", "The first ? is what the head reads"},
        {"head_first_token", "['last_hidden_state', 'Linear']", "The first ? is"},
        {"vit_timm", "['AdaptiveMaxPool2d', 'Linear']", "pooled already"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(with_head(cases[i][0], cases[i][1]), UNSUPPORTED, cases[i][2]);
    }
    expect_refusal(refused_with_head("head_attributes", "['hidden: Linear', 'out: Linear']"),
                   UNSUPPORTED, "more layers without weights than the list: act");
}

Test(own_heads, a_class_that_does_more_than_chain_layers_is_refused)
{
    expect_refusal(refused_with_head("head_after_layer", "['Tanh', 'Linear']"), UNSUPPORTED,
                   "layers before it");
    expect_refusal(refused_with_head("head_with_parameter", "['Linear', 'SiLU', 'Linear']"),
                   UNSUPPORTED, "but also temperature");
    expect_refusal(refused_with_head("head_after_normalize", "['ReLU', 'Linear']"), UNSUPPORTED,
                   "submodule \"normalize\"");
}

Test(own_heads, a_mistyped_layer_is_named)
{
    static const char *const cases[][2] = {
        {"'Linear'", "a list of layers"},
        {"[]", "a list of layers"},
        {"['relu']", "head[0] to \"relu\": a head can have no such layer"},
        {"['Conv2d(8, 8, 1)']", "no such layer"},
        {"['Linear(width, 6)']", "plain values"},
        {"['Linear, ReLU']", "one layer"},
        {"['LeakyReLU(0.2']", "plain values"},
        {"['LeakyReLU(slope=0.2)']", "LeakyReLU(negative_slope=0.01, inplace=False)"},
        {"['ELU(1, alpha=2)']", "not the arguments"},
        {"['LayerNorm2d']", "eps"},
        {"['Linear(8, 7)', 'ReLU', 'Dropout', 'Linear']", "fc.0 (Linear) another out_features"},
        {"['Linear(bias=False)', 'ReLU', 'Dropout', 'Linear']", "bias=False, but the file has a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_refusal(with_head("head_fc", cases[i][0]), INVALID, cases[i][1]);
    }
    expect_refusal(with_head("head_first_token", "['text_embeds', 'Linear']"), INVALID,
                   "no such output");
    expect_refusal(with_head("head_fc", "['pooler_output', 'Linear', 'ReLU', 'Dropout', 'Linear']"),
                   INVALID, "pooler_output");
}

Test(own_heads, a_list_for_a_model_with_no_such_head_is_refused)
{
    expect_refusal(with_head("resnet_headless", "['Linear']"), INVALID,
                   "head, which does not apply");
    expect_refusal(with_head("sequential_mlp", "['Linear']"), INVALID,
                   "head, which does not apply");
}

Test(own_heads, layers_may_be_written_as_python_writes_them)
{
    const char *layers = "['(0): torch.nn.Linear(8, out_features = 6,)', ' nn.ReLU(True) ', "
                         "'Dropout(p=.2)', '(3): Linear()']";
    struct model_definition *definition = must_import(with_head("head_fc", layers));
    cr_expect(has_note(definition, "the head is fc.0 (Linear), ReLU, Dropout, fc.3 (Linear)"));
    model_definition_destroy(definition);
}

Test(own_heads, a_list_may_cover_the_librarys_layers_too)
{
    const char *layers =
        "['LayerNorm2d(eps=1e-6)', 'Flatten', 'Linear', 'ReLU', 'Dropout', 'Linear']";
    struct model_definition *definition = must_import(with_head("head_last_layer", layers));
    cr_expect(
        has_note(definition, "the head is classifier.0 (LayerNorm2d), Flatten, classifier.2.0"));
    model_definition_destroy(definition);
}
