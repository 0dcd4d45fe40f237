/* Advice for a folder that transformers, sentence-transformers, peft or timm saved. */
#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/patterns.h"
#include "engine/import/advice/script.h"
#include "engine/import/files/folder.h"
#include "engine/import/importer.h"
#include "engine/import/modules/module.h"
#include "engine/json/json_reader.h"

/* The files that from_pretrained() finds by itself. */
static const char *const usual_weights[] = {"model.safetensors*", "pytorch_model.bin*", NULL};

/* An encoder-decoder with one of these heads makes its decoder's input by itself. */
static const char *const self_feeding_classes[] = {"*Classification", "*QuestionAnswering",
                                                   "*EncoderModel", "*CausalLM", NULL};

struct modalities {
    bool has_text;
    bool has_image;
    bool has_sound;
    bool has_processor;
};

static bool has_any(const json_t *object, const char *const *keys)
{
    while (*keys && !json_member(object, *keys)) {
        keys++;
    }
    return *keys != NULL;
}

static struct modalities find_modalities(const struct script *script)
{
    const json_t *config = script->files->config;
    json_t *processor = read_side_file(script, "preprocessor_config.json");
    processor = processor ? processor : read_side_file(script, "processor_config.json");
    struct modalities found = {.has_processor = processor != NULL};
    found.has_sound = has_any(processor, STRINGS("sampling_rate", "feature_extractor")) ||
                      has_any(config, STRINGS("num_mel_bins", "conv_dim"));
    found.has_image =
        !found.has_sound && (processor || has_any(config, STRINGS("image_size", "num_channels",
                                                                  "vision_config", "backbone")));
    found.has_text =
        has_any(config, STRINGS("text_config")) || !(found.has_sound || found.has_image);
    json_decref(processor);
    return found;
}

/* from_pretrained()'s first arguments. The hub has the files that Brine did not download. */
static struct word name_source(struct script *script, const char *side_file)
{
    const struct hub_origin *origin = &script->files->location.origin;
    if (origin->id) {
        return word_of(script, "%s, revision=%s", python_text(script, origin->id).text,
                       python_text(script, origin->commit).text);
    }
    return python_text(script, folder_of(script, find_side_file(script, side_file).text).text);
}

static const char *stated_class(const json_t *config)
{
    return as_identifier(
        json_string_value(json_array_get(json_member(config, "architectures"), 0)));
}

/* A model's own code is reached through the Auto class that auto_map lists it under. */
static const char *choose_class(struct script *script)
{
    const char *stated = stated_class(script->files->config);
    json_t *map = json_member(script->files->config, "auto_map");
    for (void *at = json_object_iter(map); stated && at; at = json_object_iter_next(map, at)) {
        const char *target = json_span(json_object_iter_value(at)).bytes;
        if (ends_with(target, word_of(script, ".%s", stated).text) &&
            starts_with(json_object_iter_key(at), "Auto")) {
            return as_identifier(json_object_iter_key(at));
        }
    }
    return stated;
}

static const char *trust_argument(struct script *script)
{
    if (!json_member(script->files->config, "auto_map")) {
        return "";
    }
    say(script,
        "# This runs the Python code that comes with the model. Go on only if you trust it.\n");
    return ", trust_remote_code=True";
}

static bool has_usual_layout(struct script *script)
{
    const char *weights = script->files->weights_path;
    struct word config =
        word_of(script, "%.*sconfig.json", (int)(last_component(weights) - weights), weights);
    return matches_any(last_component(weights), usual_weights) && is_file(config.text) &&
           !script->files->weights_key;
}

static void load_sentence_model(struct script *script, const char *trust)
{
    json_t *settings = read_side_file(script, SENTENCE_MODEL_FILE);
    const char *class = as_identifier(json_string_value(json_member(settings, "model_type")));
    say(script,
        "import sentence_transformers\n"
        "whole = sentence_transformers.%s(%s, device=\"cpu\"%s)\n"
        "model = whole.transformers_model.float()\n",
        class ? class : "SentenceTransformer", name_source(script, "modules.json").text, trust);
    json_decref(settings);
}

/* transformers would fill a missing weight with random numbers, and only warn. */
static void load_model(struct script *script)
{
    const char *trust = trust_argument(script);
    const char *class = choose_class(script);
    if (*find_side_file(script, "modules.json").text) {
        load_sentence_model(script, trust);
        return;
    }
    struct word source = name_source(script, "config.json");
    if (!has_usual_layout(script)) {
        script_load_state(script);
        say(script, "config = transformers.AutoConfig.from_pretrained(%s%s)\n",
            python_text(script, find_side_file(script, "config.json").text).text, trust);
        source = word_of(script, "None, config=config, state_dict=state");
    }
    say(script,
        "model, report = transformers.%s.from_pretrained(\n"
        "    %s, dtype=torch.float32, output_loading_info=True%s)\n"
        "assert not report[\"missing_keys\"], report\n",
        class ? class : "AutoModel", source.text, trust);
}

static void load_processor(struct script *script, struct modalities takes)
{
    struct word path = find_side_file(script, "preprocessor_config.json");
    say(script, "processor = transformers.%s.from_pretrained(%s)\n",
        takes.has_sound ? "AutoFeatureExtractor" : "AutoImageProcessor",
        python_text(script,
                    *path.text ? path.text : find_side_file(script, "processor_config.json").text)
            .text);
}

static void make_image(struct script *script, struct modalities takes)
{
    if (takes.has_processor) {
        say(script, "    pictures = [PIL.Image.new(\"RGB\", (640, 480) if size == 2 else (480, "
                    "640))] * size\n"
                    "    inputs[\"pixel_values\"] = processor(pictures, "
                    "return_tensors=\"pt\").pixel_values\n");
        return;
    }
    const json_t *config = script->files->config;
    config = json_member(config, "vision_config") ? json_member(config, "vision_config") : config;
    const json_t *size = json_member(config, "image_size");
    int64_t channels = 3;
    int64_t height = USUAL_IMAGE_SIDE;
    json_read_integer(json_member(config, "num_channels"), &channels);
    json_read_integer(json_is_array(size) ? json_array_get(size, 0) : size, &height);
    int64_t width = height;
    json_read_integer(json_array_get(size, 1), &width);
    say(script, "    inputs[\"pixel_values\"] = torch.randn(size, %d, %d, %d)\n", (int)channels,
        (int)height, (int)width);
}

static void make_sound(struct script *script, struct modalities takes)
{
    const json_t *config = script->files->config;
    if (takes.has_processor) {
        say(script,
            "    rate = processor.sampling_rate\n"
            "    sounds = list(torch.randn(size, rate * size).numpy())\n"
            "    inputs.update(processor(sounds, sampling_rate=rate, return_tensors=\"pt\"))\n");
    } else if (json_member(config, "max_source_positions")) {
        say(script,
            "    inputs[\"input_features\"] = torch.randn(\n"
            "        size, model.config.num_mel_bins, 2 * model.config.max_source_positions)\n");
    } else if (json_member(config, "max_length") && json_member(config, "num_mel_bins")) {
        say(script, "    inputs[\"input_values\"] = torch.randn(\n"
                    "        size, model.config.max_length, model.config.num_mel_bins)\n");
    } else {
        say(script, "    inputs[\"input_values\"] = torch.randn(size, 16000 * size)\n");
    }
}

static void make_tokens(struct script *script)
{
    int64_t type_count = 0;
    json_read_integer(json_member(script->files->config, "type_vocab_size"), &type_count);
    say(script, "    ids = inputs[\"input_ids\"] = torch.full((size, 4 * size + 1), 3)\n"
                "    inputs[\"attention_mask\"] = torch.ones_like(ids)\n");
    if (type_count > 1) {
        say(script, "    inputs[\"token_type_ids\"] = torch.zeros_like(ids)\n");
    }
}

static bool needs_decoder_input(struct script *script)
{
    const json_t *config = script->files->config;
    const char *class = stated_class(config);
    return json_is_true(json_member(config, "is_encoder_decoder")) &&
           (json_member(config, "vocab_size") || json_member(config, "decoder")) &&
           !(class && matches_any(class, self_feeding_classes)) &&
           !*find_side_file(script, "modules.json").text;
}

/* BART's classifier picks each text's last end token by a mask, which gives an exported tensor a
 * size that depends on data. This picks the same token by its index. */
static void rewrite_bart_classifier(struct script *script)
{
    const char *class = stated_class(script->files->config);
    if (class && matches_any(class, STRINGS("*BartForSequenceClassification"))) {
        say(script, "def classify(input_ids, attention_mask):\n"
                    "    hidden = model.model(input_ids, attention_mask)[0]\n"
                    "    ends = (input_ids == model.config.eos_token_id).cumsum(1).argmax(1)\n"
                    "    return {\"logits\": "
                    "model.classification_head(hidden[torch.arange(hidden.shape[0]), ends])}\n"
                    "model.forward = classify\n");
    }
}

/* Each size that differs between two examples is left free. */
void advise_transformers(struct script *script)
{
    if (!json_member(script->files->config, "model_type") ||
        script->remedy->kind == REMEDY_OWN_CLASS) {
        return;
    }
    struct modalities takes = find_modalities(script);
    script_copy_snapshot(script);
    script_begin_python(script);
    say(script, "import %storch, transformers\n",
        takes.has_image && takes.has_processor ? "PIL.Image, " : "");
    load_model(script);
    if (takes.has_processor) {
        load_processor(script, takes);
    }
    if (has_any(script->files->config, STRINGS("use_cache", "text_config", "decoder"))) {
        say(script, "for part in model.modules():\n"
                    "    if isinstance(part, transformers.PreTrainedModel):\n"
                    "        part.config.use_cache = False\n");
    }
    rewrite_bart_classifier(script);
    say(script, "def make_inputs(size):\n    inputs = {}\n");
    if (takes.has_text) {
        make_tokens(script);
    }
    if (takes.has_image) {
        make_image(script, takes);
    }
    if (takes.has_sound) {
        make_sound(script, takes);
    }
    if (needs_decoder_input(script)) {
        say(script, "    inputs[\"decoder_input_ids\"] = torch.full((size, 2 * size + 1), 3)\n");
    }
    say(script, "    return inputs\n"
                "example, other = make_inputs(2), make_inputs(3)\n");
    script_offer_export(script);
    say(script, "free = {name: [torch.export.Dim.AUTO if a != b else None for a, b in zip(x.shape, "
                "other[name].shape)]\n"
                "        for name, x in example.items()}\n"
                "program = torch.export.export(model.eval(), (), example, dynamic_shapes=free)\n");
    script_save_program(script);
}

void advise_timm(struct script *script)
{
    const struct model_files *files = script->files;
    if (!json_member(files->config, "architecture") || module_children(files->checkpoint->root)) {
        return;
    }
    script_copy_snapshot(script);
    script_begin_python(script);
    say(script, "import json, timm, torch\n");
    script_load_state(script);
    say(script,
        "config = json.load(open(%s))\n"
        "options = {key: config[key] for key in (\"num_classes\", \"global_pool\") if key in "
        "config}\n"
        "model = timm.create_model(config[\"architecture\"], **options | "
        "config.get(\"model_args\", {}))\n"
        "model.load_state_dict(state)\n"
        "example = torch.randn(2, *config.get(\"pretrained_cfg\", config)[\"input_size\"])\n",
        python_text(script, find_side_file(script, "config.json").text).text);
    script_export_batches(script);
}

void advise_config(struct script *script)
{
    const struct model_files *files = script->files;
    const char *prefix = files->bare_name ? files->prefixes.own : files->prefixes.general;
    script_copy_snapshot(script);
    script_begin_python(script);
    say(script,
        "import transformers\n"
        "base = input(\"The folder, or name on the hub, of the model that it was trained from: "
        "\")\n"
        "config = transformers.AutoConfig.from_pretrained(base, architectures=None)\n"
        "config.to_json_file(%s)\n",
        python_text(script, in_own_copy(script, word_of(script, "%sconfig.json", prefix).text).text)
            .text);
    script_end_python(script);
    script_serve(script, script->path.text);
}

/* The class of a base model for each of peft's tasks. */
static const struct task_class {
    const char *task;
    const char *class;
    bool has_labels;
} task_classes[] = {
    {"SEQ_CLS", "AutoModelForSequenceClassification", true},
    {"TOKEN_CLS", "AutoModelForTokenClassification", true},
    {"QUESTION_ANS", "AutoModelForQuestionAnswering", false},
    {"CAUSAL_LM", "AutoModelForCausalLM", false},
    {"SEQ_2_SEQ_LM", "AutoModelForSeq2SeqLM", false},
    {"FEATURE_EXTRACTION", "AutoModel", false},
};

/* An adapter with no task records its base's class. */
static void load_base(struct script *script, const json_t *adapter)
{
    const struct task_class *task =
        FIND_NAMED(json_span(json_member(adapter, "task_type")).bytes, task_classes);
    const char *class = task ? task->class
                             : as_identifier(json_string_value(json_member(
                                   json_member(adapter, "auto_mapping"), "base_model_class")));
    class = class ? class : stated_class(script->files->config);
    if (task ? task->has_labels : class && ends_with(class, "Classification")) {
        say(script,
            "for name, weight in sorted(peft.load_peft_weights(adapter, device=\"cpu\").items()):\n"
            "    if name.endswith((\".classifier.weight\", \".score.weight\", "
            "\".out_proj.weight\")):\n"
            "        config.num_labels = len(weight)\n");
    }
    say(script,
        "model = transformers.%s.from_pretrained(\n"
        "    base, config=config, dtype=\"float32\", ignore_mismatched_sizes=True)\n",
        class ? class : "AutoModel");
}

/* peft would take a base that lies beside the adapter for the adapter itself, so it gets a copy. */
static void name_base(struct script *script, const json_t *adapter, const char *merged)
{
    const char *named = json_string_value(json_member(adapter, "base_model_name_or_path"));
    if (script->files->base) {
        say(script, "base = %s\n", python_text(script, script->files->base->location.path).text);
    } else if (script->files->weights_path && script->files->config) {
        say(script,
            "base = shutil.copytree(adapter, %s, ignore=shutil.ignore_patterns(\"adapter_*\", "
            "\"checkpoint-*\", %s))\n",
            python_text(script, merged).text, python_text(script, merged).text);
    } else if (named && *named) {
        say(script, "base = %s\n", python_text(script, named).text);
    } else {
        say(script, "base = input(\"The folder, or name on the hub, of its base model: \")\n");
    }
}

void advise_adapter(struct script *script)
{
    json_t *adapter = read_side_file(script, "adapter_config.json");
    if (!adapter) {
        return;
    }
    bool has_own_base =
        !script->files->base && script->files->weights_path && script->files->config;
    struct word merged = word_of(script, "%s-merged", script->name.text);
    script_begin_python(script);
    say(script, "import peft, shutil, transformers\nadapter = %s\n",
        python_text(script,
                    folder_of(script, find_side_file(script, "adapter_config.json").text).text)
            .text);
    name_base(script, adapter, merged.text);
    say(script, "config = transformers.AutoConfig.from_pretrained(base)\n");
    load_base(script, adapter);
    say(script,
        "peft.PeftModel.from_pretrained(model, "
        "adapter).merge_and_unload().save_pretrained(\"%s\")\n",
        merged.text);
    if (!has_own_base) {
        const char *own = script->files->adapter.folder;
        bool has_processor =
            own && (is_file(word_of(script, "%stokenizer_config.json", own).text) ||
                    is_file(word_of(script, "%spreprocessor_config.json", own).text));
        say(script, "transformers.AutoProcessor.from_pretrained(%s).save_pretrained(\"%s\")\n",
            has_processor ? "adapter" : "base", merged.text);
    }
    struct word labels = find_side_file(script, "labels.txt");
    if (!has_own_base && *labels.text) {
        say(script, "shutil.copy(%s, \"%s/labels.txt\")\n", python_text(script, labels.text).text,
            merged.text);
    }
    script_end_python(script);
    script_serve(script, merged.text);
    json_decref(adapter);
}
