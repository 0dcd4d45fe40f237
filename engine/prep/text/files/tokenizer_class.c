/* transformers' tokenizer classes, and the one that AutoTokenizer picks for a folder. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/prep/text/component.h"
#include "engine/prep/text/files/class_steps.h"

/* Each is in the order of enum token_role. */
static const char *const bert_tokens[] = {NULL, NULL, "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
static const char *const deberta_tokens[] = {"[CLS]", "[SEP]", "[UNK]", "[SEP]",
                                             "[PAD]", "[CLS]", "[MASK]"};
static const char *const mpnet_tokens[] = {"<s>",   "</s>", "[UNK]", "</s>",
                                           "<pad>", "<s>",  "<mask>"};
static const char *const roberta_tokens[] = {"<s>",   "</s>", "<unk>", "</s>",
                                             "<pad>", "<s>",  "<mask>"};
static const char *const gemma_tokens[] = {"<bos>", "<eos>", "<unk>", NULL,
                                           "<pad>", NULL,    "<mask>"};
static const char *const llama_tokens[TOKEN_ROLE_COUNT] = {"<s>", "</s>", "<unk>"};
static const char *const siglip_tokens[TOKEN_ROLE_COUNT] = {NULL, "</s>", "<unk>", NULL, "</s>"};
#define END "<|endoftext|>"
static const char *const gpt2_tokens[TOKEN_ROLE_COUNT] = {END, END, END};
static const char *const gpt_neox_tokens[TOKEN_ROLE_COUNT] = {END, END, END, NULL, "<|padding|>"};
static const char *const qwen2_tokens[TOKEN_ROLE_COUNT] = {NULL, END, END, NULL, END};
static const char *const clip_tokens[TOKEN_ROLE_COUNT] = {"<|startoftext|>", END, END, NULL, END};

/* A model of one of these types gets this class, whatever its files say. */
const struct tokenizer_class plain_tokenizer_class = {
    STRINGS("", "PreTrainedTokenizer*", "TokenizersBackend", "PythonBackend", "BloomTokenizer*",
            "modernbert", "mistral*", "mixtral", "ministral*", "phi3*", "phimoe", "deepseek_*",
            "granite", "granitemoe*", "olmo[23_]*", "flex_olmo", "stablelm", "nemotron", "glm*",
            "gpt_bigcode", "internlm2", "minicpm3", "jamba", "arctic", "ernie4_5*", "persimmon",
            "xlm-roberta-xl", "nystromformer", "umt5", "pegasus_x", "bigbird_pegasus"),
    .vocabulary_file = "tokenizer.model",
};

#define CLASS(...) (&(const struct tokenizer_class){__VA_ARGS__})

/* The first row that matches counts. */
static const struct tokenizer_class *const classes[] = {
    &plain_tokenizer_class,
    CLASS(STRINGS("BertTokenizer", "BertTokenizerFast", "ElectraTokenizer*", "MobileBertTokenizer*",
                  "ConvBertTokenizer*", "SqueezeBertTokenizer*", "LayoutLMTokenizer*",
                  "LxmertTokenizer*", "bert", "distilbert", "electra", "mobilebert", "convbert",
                  "squeezebert", "ernie", "layoutlm", "megatron-bert", "nomic_bert"),
          rebuild_bert, "vocab.txt", .tokens = bert_tokens, .gives_token_types = true),
    CLASS(STRINGS("DistilBertTokenizer*"), rebuild_bert, "vocab.txt", .tokens = bert_tokens),
    CLASS(STRINGS("MPNetTokenizer*", "mpnet"), rebuild_mpnet, "vocab.txt", .tokens = mpnet_tokens,
          .strips_left_of_mask = true),
    CLASS(STRINGS("RobertaTokenizer*", "BartTokenizer*", "LongformerTokenizer*", "LEDTokenizer*",
                  "MvpTokenizer*", "roberta", "roberta-prelayernorm", "bart", "longformer",
                  "data2vec-text", "ibert"),
          rebuild_roberta, "vocab.json", .tokens = roberta_tokens),
    CLASS(STRINGS("XLMRobertaTokenizer*", "xlm-roberta", "xmod"), rebuild_xlm_roberta,
          "sentencepiece.bpe.model", "Unigram", renumber_xlm_roberta, .tokens = roberta_tokens),
    CLASS(STRINGS("CamembertTokenizer*", "camembert"), rebuild_camembert, .tokens = roberta_tokens,
          .strips_left_of_mask = true),
    CLASS(STRINGS("DebertaV2Tokenizer*", "deberta-v2"), rebuild_deberta_v2, "spm.model", "Unigram",
          .tokens = deberta_tokens, .gives_token_types = true),
    CLASS(STRINGS("GPT2Tokenizer*", "gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2"),
          rebuild_gpt2, "vocab.json", .tokens = gpt2_tokens),
    CLASS(STRINGS("GPTNeoXTokenizer*", "gpt_neox"), rebuild_gpt_neox, "vocab.json",
          .tokens = gpt_neox_tokens),
    CLASS(STRINGS("Qwen2Tokenizer*", "qwen2*", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_vl*"),
          rebuild_qwen2, "vocab.json", .tokens = qwen2_tokens, .resets_special_tokens = true),
    CLASS(STRINGS("LlamaTokenizer*"), rebuild_llama, "tokenizer.model", "BPE",
          .tokens = llama_tokens, .pads_left = true),
    CLASS(STRINGS("GemmaTokenizer*", "gemma", "gemma[23]*"), rebuild_gemma, "tokenizer.model",
          "BPE", .tokens = gemma_tokens, .pads_left = true),
    CLASS(STRINGS("CLIPTokenizer*", "clip"), rebuild_clip, "vocab.json", .tokens = clip_tokens),
    CLASS(STRINGS("SiglipTokenizer", "siglip"), rebuild_siglip, "spiece.model", "Unigram",
          .tokens = siglip_tokens, .max_length = 64, .runs_sentencepiece = true),
    CLASS(STRINGS("Siglip2Tokenizer*", "siglip2"), rebuild_siglip2, "tokenizer.model", "BPE",
          .tokens = gemma_tokens, .pads_left = true),
    /* For these, Brine runs the steps that the class saved. */
    CLASS(
        STRINGS("Deberta*", "FNet*", "Canine*", "CodeGen*", "deberta", "fnet", "canine", "codegen"),
        .gives_token_types = true),
    CLASS(STRINGS("CodeLlama*", "Cohere*", "XLNet*", "cohere*", "xlnet"), .pads_left = true),
};

static const struct tokenizer_class other_class = {0};

static const struct tokenizer_class *find_class(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (matches_any(name, classes[i]->names)) {
            return classes[i];
        }
    }
    /* transformers gives Llama's model type no class of its own. */
    return strcmp(name, "llama") == 0 ? &plain_tokenizer_class : &other_class;
}

bool tokenizer_class_choose(struct tokenizer_files *read, struct error *error)
{
    const char *model_type =
        json_as_string(tokenizer_files_get(read, read->model_config, "model_type", error), "");
    const char *stated = json_as_string(
        tokenizer_files_get(read, read->model_config, "tokenizer_class", error), NULL);
    stated =
        json_as_string(tokenizer_files_get(read, read->config, "tokenizer_class", error), stated);
    if (read->has_failed) {
        return false;
    }
    /* transformers distrusts the class that the files of these types state. */
    bool is_overruled = strcmp(model_type, "qwen2") == 0 ||
                        (*model_type && matches_any(model_type, plain_tokenizer_class.names));
    read->is_class_stated = stated != NULL;
    read->class_name = stated && !is_overruled ? stated : model_type;
    read->class = find_class(read->class_name);
    read->traits.pads_left = read->class->pads_left;
    /* With no class at all, the tokenizers library does the work, and it gives token types. */
    read->traits.gives_token_types = read->class->gives_token_types || !*read->class_name;
    return true;
}
