/* Advice for a file that no library's settings describe: a state dict, a pickled module,
 * TorchScript or an exported program. */
#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/text/patterns.h"
#include "engine/core/text/text_buffer.h"
#include "engine/import/advice/script.h"
#include "engine/import/files/candidates.h"
#include "engine/import/modules/module.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MAX_KEY_DEPTH = 8,
    MAX_VISITED_MODULES = 1000,
    LEAST_LIBRARY_TENSORS = 16, /* AlexNet has so many */
};

/* Parallel training and torch.compile() put these before every name. */
static const char *const wrappers[] = {"module.", "_orig_mod.", NULL};

/* Where the model lies in its checkpoint. */
struct place {
    struct word keys;   /* such as ["state_dict"] */
    size_t key_bytes;   /* how much of a tensor's name the keys make */
    struct name prefix; /* the keys and the wrappers, before each name of the model's own */
    const struct object *module; /* if it was pickled whole */
};

/* What the model's weights show of it. */
struct outline {
    const struct shape *first; /* of the first weight that has several axes; or NULL */
    bool first_is_table;
    int64_t class_count;
    size_t tensor_count;
    bool is_sequential; /* the names are all numbers */
    bool is_wrapped;    /* all have one first part, which only a class of the user's gives them */
    bool is_inception;
    bool has_auxiliary_head;
};

static const char *first_weight_name(const struct model_files *files)
{
    const struct checkpoint *checkpoint = files->checkpoint;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const char *name = checkpoint->tensors[i].name;
        if (!is_training_state(name) &&
            starts_with(name, files->weights_key ? files->weights_key : "")) {
            return name;
        }
    }
    return "";
}

static struct place find_place(struct script *script)
{
    struct place place = {.keys = {""}};
    const char *name = first_weight_name(script->files);
    const struct object *object = script->files->checkpoint->root;
    for (int depth = 0; depth < MAX_KEY_DEPTH && !module_children(object); depth++) {
        const char *rest = name + place.key_bytes;
        struct name part = name_of("%.*s", (int)strcspn(rest, "."), rest);
        const struct object *by_key = object_get(object, part.text);
        size_t index = strtoul(part.text, NULL, 10);
        const struct object *next = by_key ? by_key : object_item(object, index);
        if (!next || rest[strlen(part.text)] != '.') {
            break;
        }
        struct word key = by_key ? python_text(script, part.text) : word_of(script, "%zu", index);
        place.keys = word_of(script, "%s[%s]", place.keys.text, key.text);
        place.key_bytes += strlen(part.text) + 1;
        object = next;
    }
    place.module = module_children(object) ? object : NULL;
    size_t length = place.key_bytes;
    for (size_t i = 0; !place.module && wrappers[i];) {
        bool is_there = starts_with(name + length, wrappers[i]);
        length += is_there ? strlen(wrappers[i]) : 0;
        i = is_there ? 0 : i + 1;
    }
    place.prefix = name_of("%.*s", (int)length, name);
    return place;
}

static struct outline find_outline(const struct checkpoint *checkpoint, const char *prefix)
{
    struct outline outline = {.is_sequential = true, .is_wrapped = true};
    const char *first_name = NULL;
    bool has_head = false;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct shape *shape = &checkpoint->tensors[i].tensor.shape;
        if (!starts_with(checkpoint->tensors[i].name, prefix)) {
            continue;
        }
        const char *name = checkpoint->tensors[i].name + strlen(prefix);
        first_name = first_name ? first_name : name;
        outline.tensor_count++;
        outline.is_sequential &=
            isdigit((unsigned char)name[0]) && strchr(name, '.') == strrchr(name, '.');
        outline.is_wrapped &= strncmp(name, first_name, strcspn(first_name, ".") + 1) == 0;
        outline.is_inception |= matches_any(name, STRINGS("inception3a.*", "Mixed_5b.*"));
        outline.has_auxiliary_head |= matches_any(name, STRINGS("aux1.*", "AuxLogits.*"));
        if (shape->rank < 2 ||
            !matches_any(name, STRINGS("*weight", "*weight_ih_l0", "*weight_v"))) {
            continue;
        }
        /* safetensors sorts the names, so a layer that takes a picture may come late. */
        bool takes_picture = shape->rank == 4 && shape->dims[1] == 3;
        if (!outline.first || (takes_picture && !checkpoint->root)) {
            outline.first = shape;
            outline.first_is_table = shape->rank == 2 && strcasestr(name, "emb");
        }
        bool is_head = matches_any(name, STRINGS("head*", "classifier*", "fc.*"));
        outline.class_count = is_head || !has_head ? shape->dims[0] : outline.class_count;
        has_head |= is_head;
    }
    return outline;
}

/* torch.load() refuses any class that is not its own, unless it is told to trust the file. */
static bool holds_instances(const struct object *object, int depth)
{
    bool holds = object_is(object, OBJECT_INSTANCE) || object_is(object, OBJECT_GLOBAL);
    for (size_t i = 0; object && depth > 0 && !holds && i < object->entry_count && i < 64; i++) {
        holds = holds_instances(object->entries[i].value, depth - 1);
    }
    return holds || module_children(object_item(object, 0));
}

static void load_pickle(struct script *script, const char *variable, const struct place *place)
{
    bool needs_trust = holds_instances(script->files->checkpoint->root, 3);
    if (needs_trust) {
        say(script,
            "# This runs the Python code that the file names. Go on only if you trust it.\n");
    }
    say(script, "%s = torch.load(%s, map_location=\"cpu\"%s)%s\n", variable,
        python_text(script, script->files->weights_path).text,
        needs_trust ? ", weights_only=False" : "", place->keys.text);
}

static void load_shards(struct script *script, const char *path)
{
    say(script,
        "import json, os, safetensors.torch\n"
        "state = {}\n"
        "for shard in set(json.load(open(%s))[\"weight_map\"].values()):\n"
        "    state |= %s(os.path.join(%s, shard))\n",
        python_text(script, path).text,
        ends_with(path, ".bin.index.json") ? "torch.load" : "safetensors.torch.load_file",
        python_text(script, folder_of(script, path).text).text);
}

void script_load_state(struct script *script)
{
    const char *path = script->files->weights_path;
    struct place place = find_place(script);
    if (ends_with(path, ".index.json")) {
        load_shards(script, path);
    } else if (script->files->checkpoint->root) {
        load_pickle(script, "state", &place);
        say(script, "%s", place.module ? "state = state.state_dict()\n" : "");
    } else if (ends_with(path, ".npz")) {
        say(script,
            "import numpy\nstate = {name: torch.tensor(x) for name, x in numpy.load(%s).items()}\n",
            python_text(script, path).text);
    } else {
        say(script, "import safetensors.torch\nstate = safetensors.torch.load_file(%s)\n",
            python_text(script, path).text);
    }
    if (strlen(place.prefix.text) > place.key_bytes) {
        say(script, "torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, %s)\n",
            python_text(script, place.prefix.text + place.key_bytes).text);
    }
}

void script_export_batches(struct script *script)
{
    script_offer_export(script);
    say(script,
        "free = [{0: torch.export.Dim.AUTO}]\n"
        "program = torch.export.export(model.float().eval(), (example,), dynamic_shapes=free)\n");
    script_save_program(script);
}

/* The batch's own size is left out. "" if brine.json gives no shape, or leaves other sizes free. */
static struct word stated_sizes(struct script *script)
{
    const json_t *shape = script->files->settings.values[SETTING_INPUT_SHAPE];
    struct word sizes = {""};
    for (size_t i = 1; i < json_array_size(shape); i++) {
        int size = (int)json_number_value(json_array_get(shape, i));
        APPEND(sizes.text, ", %d", size);
        if (size < 1) {
            return word_of(script, "%s", "");
        }
    }
    return sizes;
}

/* Weights show an input's width or channels. Other sizes are found by trying. */
static void make_example(struct script *script, const struct outline *outline)
{
    struct word sizes = stated_sizes(script);
    if (*sizes.text) {
        say(script, "example = torch.randn(2%s)\n", sizes.text);
        return;
    }
    int width = outline->first ? (int)outline->first->dims[1] : 1;
    int rank = outline->first ? outline->first->rank : 2;
    if (outline->first_is_table) {
        say(script,
            "example = torch.ones(2, 16, dtype=torch.long)  # Change this if its input differs.\n");
        return;
    }
    say(script, "# The first shape that runs is used. Put that of your input first.\n");
    if (rank == 2) {
        say(script, "for shape in [(%d,), (16, %d)]:\n", width, width);
    } else {
        say(script,
            "for shape in [(%d, *[side] * %d) for side in (%s28, 32, 48, 64, 96, 128, 256, "
            "512)]:\n",
            width, rank - 2, rank <= 4 ? "224, " : "");
    }
    say(script, "    example = torch.randn(2, *shape)\n"
                "    with contextlib.suppress(Exception):\n"
                "        model.float().eval()(example)\n"
                "        break\n");
}

/* Looks for a class that the script which saved the file defined itself. */
static const char *find_class_of_main(const struct object *module, int depth, size_t *budget)
{
    const char *class = object_class_name(module);
    const char *found =
        class && starts_with(class, "__main__.") ? class + strlen("__main__.") : NULL;
    const struct object *children = depth < MAX_MODULE_DEPTH ? module_children(module) : NULL;
    for (size_t i = 0; !found && children && i<children->entry_count && * budget> 0; i++) {
        --*budget;
        found = find_class_of_main(children->entries[i].value, depth + 1, budget);
    }
    return as_identifier(found);
}

static void advise_pickled_class(struct script *script, const struct place *place,
                                 const struct outline *outline)
{
    const char *class = find_class_of_main(place->module, 0, &(size_t){MAX_VISITED_MODULES});
    say(script, "import contextlib, %ssys, torch\nsys.path.append(%s)\n",
        class ? "importlib, " : "",
        python_text(script, folder_of(script, script->files->weights_path).text).text);
    if (class) {
        say(script,
            "name = input(\"The Python file that defines %s (it gets imported): \")\n"
            "sys.modules[\"__main__\"] = importlib.import_module(name.removesuffix(\".py\"))\n",
            class);
    }
    load_pickle(script, "model", place);
    make_example(script, outline);
}

/* Sets `model` to a new instance of a class that only the user knows. */
static void ask_for_class(struct script *script)
{
    say(script,
        "call = input(\"The call that builds your model, such as my_file.MyModel(10): \")\n"
        "module, name = call.split(\"(\")[0].rsplit(\".\", 1)\n"
        "model = eval(call.removeprefix(module + \".\"), vars(importlib.import_module(module)))\n");
}

static void advise_own_class(struct script *script, const struct outline *outline)
{
    say(script, "import contextlib, importlib, torch\n");
    script_load_state(script);
    ask_for_class(script);
    say(script, "model.load_state_dict(state)\n");
    make_example(script, outline);
}

/* Trying all of timm's models would take minutes, so only torchvision's are tried. */
static void advise_vision_library(struct script *script, const struct outline *outline)
{
    say(script, "import contextlib, importlib, torch, torchvision, warnings\n"
                "warnings.simplefilter(\"ignore\", FutureWarning)\n");
    script_load_state(script);
    say(script, "options = dict(num_classes=%d%s)\n", (int)outline->class_count,
        !outline->is_inception        ? ""
        : outline->has_auxiliary_head ? ", init_weights=False"
                                      : ", init_weights=False, aux_logits=False");
    say(script, "def fits(name):\n"
                "    with contextlib.suppress(Exception), torch.device(\"meta\"):\n"
                "        return torchvision.models.get_model(name, "
                "**options).load_state_dict(state, assign=True)\n");
    const char *question =
        "input(\"Its name in torchvision or timm, or a call such as my_file.MyModel(10): \")";
    if (script->remedy->kind == REMEDY_UNKNOWN_FAMILY) {
        say(script,
            "names = list(filter(fits, torchvision.models.list_models(torchvision.models)))\n"
            "call = names[0] if len(names) == 1 else %s\n",
            question);
    } else {
        say(script, "call = %s\n", question);
    }
    say(script,
        "if \"(\" in call:\n"
        "    module, name = call.split(\"(\")[0].rsplit(\".\", 1)\n"
        "    model = eval(call.removeprefix(module + \".\"), "
        "vars(importlib.import_module(module)))\n"
        "elif fits(call):\n"
        "    model = torchvision.models.get_model(call, **options)\n"
        "else:\n"
        "    model = importlib.import_module(\"timm\").create_model(call, num_classes=%d)\n"
        "model.load_state_dict(state)\n",
        (int)outline->class_count);
    if (outline->is_inception) {
        say(script, "model.transform_input = input(\"Type yes if it began as pretrained weights: "
                    "\") == \"yes\"\n");
    }
    struct word sizes = stated_sizes(script);
    if (*sizes.text) {
        say(script, "example = torch.randn(2%s)\n", sizes.text);
        return;
    }
    int side = outline->is_inception && outline->first->dims[2] == 3 ? 299 : USUAL_IMAGE_SIDE;
    say(script,
        "size = getattr(model, \"pretrained_cfg\", {}).get(\"input_size\", (3, %d, %d))\n"
        "example = torch.randn(2, *size)  # Change this if you trained it at another size.\n",
        side, side);
}

/* A state dict shows only the linear layers for certain, so the user names the others. */
static void advise_sequential(struct script *script, const struct outline *outline)
{
    say(script, "import contextlib, torch\n");
    script_load_state(script);
    say(script,
        "model = torch.nn.Sequential()\n"
        "def ask(which):\n"
        "    layers = input(f\"The layers {which}, such as ReLU(), Dropout(); Enter for none: \")\n"
        "    model.extend(eval(f\"[{layers}]\", vars(torch.nn)))\n"
        "for index in sorted(int(name[:-5]) for name in state if name.endswith(\".bias\")):\n"
        "    if state[f\"{index}.weight\"].dim() == 2:\n"
        "        if len(model) < index:\n"
        "            ask(f\"from {len(model)} to {index - 1}\")\n"
        "        model.append(torch.nn.Linear(*state[f\"{index}.weight\"].T.shape))\n"
        "ask(f\"from {len(model)} on\")\n"
        "model.load_state_dict(state)\n");
    make_example(script, outline);
}

void advise_checkpoint(struct script *script)
{
    struct place place = find_place(script);
    struct outline outline = find_outline(script->files->checkpoint, place.prefix.text);
    if (!place.module && outline.tensor_count == 0) {
        return;
    }
    script_copy_snapshot(script);
    script_begin_python(script);
    if (place.module) {
        advise_pickled_class(script, &place, &outline);
    } else if (outline.is_sequential) {
        advise_sequential(script, &outline);
    } else if (outline.first && outline.first->rank == 4 && outline.first->dims[1] == 3 &&
               outline.tensor_count >= LEAST_LIBRARY_TENSORS && !outline.is_wrapped) {
        advise_vision_library(script, &outline);
    } else {
        advise_own_class(script, &outline);
    }
    script_export_batches(script);
}

/* For a module that was saved in training mode. */
void advise_torchscript(struct script *script)
{
    script_copy_snapshot(script);
    script_begin_python(script);
    struct word path = python_text(script, script->weights_path.text);
    say(script,
        "import os, torch\n"
        "model = torch.jit.load(%s, map_location=\"cpu\").eval()\n"
        "os.rename(%s, %s + \".old\")\n"
        "model.save(%s)\n",
        path.text, path.text, path.text, path.text);
    script_end_python(script);
    script_serve(script, script->path.text);
}

void advise_program(struct script *script)
{
    const struct checkpoint *checkpoint = script->files->checkpoint;
    if (checkpoint && !checkpoint->program) {
        return;
    }
    bool decomposes = script->remedy->kind == REMEDY_DECOMPOSING;
    script_copy_snapshot(script);
    script_begin_python(script);
    say(script, "import %sos, torch\nprogram = torch.export.load(%s)\n",
        decomposes ? "" : "importlib, ", python_text(script, script->files->weights_path).text);
    if (decomposes) {
        say(script, "# If Brine lacks an operator after this too, the model must do without it.\n"
                    "program = program.run_decompositions()\n");
    } else {
        say(script, "# First change the class of your model as the message says.\n");
        ask_for_class(script);
        say(script, "model.load_state_dict(program.state_dict)\n"
                    "shapes = torch.export.ShapesCollection()\n"
                    "for x in torch.utils._pytree.tree_leaves(program.example_inputs):\n"
                    "    if torch.is_tensor(x) and x.dim():\n"
                    "        shapes[x] = {0: torch.export.Dim.AUTO}\n"
                    "program = torch.export.export(model.eval(), *program.example_inputs, "
                    "dynamic_shapes=shapes)\n");
    }
    struct word path = python_text(script, script->weights_path.text);
    say(script, "os.rename(%s, %s + \".old\")\n", path.text, path.text);
    script_save_program(script);
}
