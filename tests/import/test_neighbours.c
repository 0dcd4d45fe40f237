/* The files beside the weights: whose they are, and those that change the answer. */
#include "tests/import/model_folder.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define UNSUPPORTED ERROR_UNSUPPORTED_OPERATION
#define WRONG ERROR_INVALID_ARGUMENT
#define FIVE_LABELS "a\nb\nc\nd\ne\n"

TestSuite(neighbours, .fini = scratch_remove);

static void expect_loads(struct path path)
{
    model_definition_destroy(must_import(path));
}

static void expect_first_label(struct path path, const char *label)
{
    struct model_definition *definition = must_import(path);
    cr_expect_str_eq(definition->label_count ? definition->labels[0] : "", label);
    model_definition_destroy(definition);
}

static struct path add_weights(const char *fixture_file, const char *name)
{
    struct path path = scratch_path("m/%s", name);
    copy_file(fixture_path(fixture_file).text, path.text);
    return path;
}

static struct path with_text(const char *fixture, const char *file_name, const char *text)
{
    struct path folder = copy_fixture(fixture);
    struct path path = path_in(folder, file_name);
    write_text(scratch_path("%s", path.text + strlen(scratch_path("%s", "").text)).text, text);
    return folder;
}

Test(neighbours, a_lone_file_has_its_folders_side_files)
{
    struct path file = add_weights("resnet_cifar/model.pt", "cifar.pt");
    add_weights("resnet_cifar/brine.json", "brine.json");
    write_text(scratch_path("m/labels.txt").text, FIVE_LABELS);
    expect_first_label(file, "a");
    write_text(scratch_path("m/cifar.labels.txt").text, "own\nb\nc\nd\ne");
    expect_first_label(file, "own");
}

Test(neighbours, a_side_file_beside_several_models_needs_an_owner)
{
    struct path file = add_weights("resnet_basic/model.pt", "birds.pt");
    struct path other = add_weights("sequential_mlp/model.pt", "churn.pt");
    struct path folder = scratch_path("m");
    write_text(path_in(folder, "labels.txt").text, FIVE_LABELS);
    expect_refusal(file, WRONG, "copy it to birds.labels.txt");
    expect_first_label(other, ""); /* it has three classes */
    update_json(folder, "birds.brine.json", "{'ignore': ['labels.txt']}");
    expect_first_label(file, "");

    update_json(folder, "config.json", "{'learning_rate': 1}");
    expect_loads(file);
    update_json(folder, "config.json", "{'architecture': 'resnetaa50'}");
    expect_refusal(file, WRONG, "config.json lies beside birds.pt");
    remove(path_in(folder, "config.json").text);

    update_json(folder, "brine.json", "{'weights': 'birds.pt'}");
    remove(path_in(folder, "birds.brine.json").text);
    expect_first_label(file, "a");
    expect_refusal(other, WRONG, "brine.json lies beside churn.pt");
}

Test(neighbours, an_unrelated_file_is_set_aside_or_says_how)
{
    struct path file = add_weights("resnet_basic/model.pt", "birds.pt");
    write_text(scratch_path("m/labels.txt").text, "a");
    expect_refusal(file, WRONG, "{\"ignore\": [\"labels.txt\"]} in birds.brine.json");
    add_weights("sequential_mlp/model.pt", "churn.pt");
    write_text(scratch_path("m/labels.txt").text, "caf\xe9");
    make_files("m/tokenizer_config.json");
    expect_first_label(file, "");
    make_files("m/birds.tokenizer.json");
    expect_refusal(file, WRONG, "copy it to birds.tokenizer_config.json");
}

Test(neighbours, a_versions_labels_outrank_the_models_in_any_form)
{
    add_weights("sequential_mlp/model.pt", "1/model.pt");
    write_text(scratch_path("m/labels.txt").text, "a\nb\nc");
    update_json(scratch_path("m/1"), "index_to_name.json", "{'0': 'x', '1': 'y', '2': 'z'}");
    expect_first_label(scratch_path("m"), "x");
}

Test(neighbours, a_folders_side_file_may_be_named_after_its_only_weights)
{
    struct path folder = with_text("resnet_basic", "model.labels.txt", FIVE_LABELS);
    expect_first_label(folder, "a");
    write_text(path_in(folder, "last.pt").text, "");
    update_json(folder, "brine.json", "{'weights': 'model.pt'}");
    expect_refusal(folder, WRONG, "rename it to labels.txt");
}

Test(neighbours, torchserves_names_of_classes_are_read_in_every_form)
{
    const char *name = "index_to_name.json";
    struct path folder = copy_fixture("sequential_mlp");
    update_json(folder, name, "{'0': 'ant', '1': 'bee'}");
    expect_refusal(folder, WRONG, "index_to_name.json does not name each");
    update_json(folder, name, "{'2': 'cow', '3': 'spare'}");
    expect_first_label(folder, "ant");
    update_json(folder, name, "{'0': ['n01', 'tench']}");
    expect_first_label(folder, "tench");
    update_json(folder, name, "{'object_type_names': ['car', 'bus', 'van']}");
    expect_first_label(folder, "car");
    write_text(path_in(folder, "labels.txt").text, "a\nb\nc");
    expect_first_label(folder, "a");
}

Test(neighbours, a_scaler_is_refused_by_its_name_or_its_class)
{
    const char *pickle = "csklearn.preprocessing._data\nStandardScaler\n";
    expect_refusal(with_text("sequential_mlp", "x_Scaler.joblib", ""), UNSUPPORTED, "x_Scaler");
    expect_refusal(with_text("sequential_mlp", "mean.npy", ""), UNSUPPORTED, "mean.npy");
    expect_refusal(with_text("sequential_mlp", "sc.pkl", pickle), UNSUPPORTED, "sc.pkl");
    expect_refusal(with_text("sequential_mlp", "scaler.bin", pickle), UNSUPPORTED, "scaler.bin");
    expect_loads(with_text("sequential_mlp", "scaler.pt", "a gradient scaler's state"));
    expect_loads(with_text("sequential_mlp", "history.pkl", ""));
    expect_refusal(with_text("sequential_mlp", "mean.json", ""), UNSUPPORTED, "mean.json");
    expect_refusal(with_text("sequential_mlp", "SC.P", pickle), UNSUPPORTED, "SC.P");
    expect_refusal(with_text("sequential_mlp", "extra/sc.pkl", pickle), UNSUPPORTED,
                   "extra/sc.pkl");
    expect_refusal(path_in(with_text("sequential_mlp", "std_scaler.bin", ""), "model.pt"),
                   UNSUPPORTED, "std_scaler.bin");
    expect_loads(with_text("sequential_mlp", "train.py", "from sklearn.pipeline import Pipeline"));
    expect_loads(with_text("sequential_mlp", "normalized_counts.csv.gz", ""));
    expect_loads(with_text("resnet_basic", "calibration_images.npy", ""));
    expect_loads(with_text("bert_sequence", "score_mean.npy", ""));

    struct path folder = with_text("sequential_mlp", "scaler.pkl", "");
    expect_refusal(folder, UNSUPPORTED, "{\"ignore\": [\"scaler.pkl\"]}");
    update_json(folder, "brine.json", "{'ignore': ['scaler.pkl']}");
    expect_loads(folder);
}

Test(neighbours, a_scaler_among_several_models_is_its_namesakes)
{
    struct path churn = add_weights("sequential_mlp/model.pt", "churn.pt");
    struct path price = add_weights("sequential_mlp/model.pt", "price.pt");
    struct path birds = add_weights("resnet_basic/model.pt", "birds.pt");
    make_files("m/churn_scaler.pkl");
    expect_refusal(churn, UNSUPPORTED, "churn_scaler.pkl");
    expect_refusal(add_weights("sequential_mlp/model.pt", "churn_best.pt"), UNSUPPORTED,
                   "in churn_best.brine.json");
    expect_loads(price);
    make_files("m/scaler.pkl");
    expect_refusal(price, UNSUPPORTED, "scaler.pkl");
    expect_loads(birds);
}

/* `words` is NULL for none. */
static void expect_handler(struct path folder, const char *words)
{
    struct model_definition *definition = must_import(folder);
    const char *refusal = definition->handler_refusal;
    cr_expect(words ? refusal && strstr(refusal, words) : !refusal, "%s",
              refusal ? refusal : words);
    model_definition_destroy(definition);
}

Test(neighbours, code_that_a_server_would_run_is_named)
{
    const char *model = "bert_sequence";
    expect_handler(with_text(model, "train.py", "import torch"), NULL);
    expect_handler(with_text(model, "mine.py", "from ts.torch_handler import x"), "mine.py");
    expect_handler(with_text(model, "code/inference.py", ""), "code/inference.py");
    expect_handler(
        with_text(model, "MAR-INF/MANIFEST.json", "{\"model\": {\"handler\": \"h.py\"}}"), "h.py");
    struct path folder = with_text(model, "handler.py", "");
    expect_handler(folder, "handler.py");
    update_json(folder, "brine.json", "{'ignore': ['handler.py']}");
    expect_handler(folder, NULL);
    update_json(folder, "config.json", "{'custom_pipelines': {'pair': {'impl': 'own.Pair'}}}");
    expect_handler(folder, "custom_pipelines");
}

static struct path with_adapter(const char *fixture)
{
    struct path folder = copy_fixture(fixture);
    copy_file(fixture_path("adapter_bert/adapter_config.json").text,
              path_in(folder, "adapter_config.json").text);
    copy_file(fixture_path("adapter_bert/adapter_model.safetensors").text,
              path_in(folder, "adapter_model.safetensors").text);
    return folder;
}

Test(neighbours, an_adapter_is_never_left_out_unasked)
{
    expect_refusal(with_adapter("distilbert_bare"), UNSUPPORTED, "fits no layer");
    expect_refusal(with_adapter("exported_fixed"), UNSUPPORTED, "beside an exported program");

    struct path folder = copy_fixture("adapter_bert");
    remove(path_in(folder, "adapter_config.json").text);
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "half of an adapter");
    update_json(folder, "brine.json", "{'ignore': ['adapter_config.json']}");
    struct model_definition *base = must_import(folder);
    cr_expect_str_eq(base->signature.outputs[0].name, "last_hidden_state");
    model_definition_destroy(base);

    folder = copy_fixture("adapter_bert");
    remove(path_in(folder, "model.safetensors").text);
    expect_refusal(folder, ERROR_INVALID_CHECKPOINT, "needs its base model");
}

Test(neighbours, an_adapter_in_a_subfolder_is_passed_over_as_by_the_libraries)
{
    struct model_definition *base =
        must_import(with_text("bert_bare", "lora/adapter_config.json", "{}"));
    cr_expect(has_note(base, "passed over the adapter in lora"));
    model_definition_destroy(base);
}
