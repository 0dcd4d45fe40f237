/* The functions that struct tokenizer_class points to. */
#pragma once

#include "engine/prep/text/files/tokenizer_files.h"

bool rebuild_bert(struct tokenizer_files *read, struct error *error);
bool rebuild_camembert(struct tokenizer_files *read, struct error *error);
bool rebuild_clip(struct tokenizer_files *read, struct error *error);
bool rebuild_deberta_v2(struct tokenizer_files *read, struct error *error);
bool rebuild_gemma(struct tokenizer_files *read, struct error *error);
bool rebuild_gpt2(struct tokenizer_files *read, struct error *error);
bool rebuild_gpt_neox(struct tokenizer_files *read, struct error *error);
bool rebuild_llama(struct tokenizer_files *read, struct error *error);
bool rebuild_mpnet(struct tokenizer_files *read, struct error *error);
bool rebuild_qwen2(struct tokenizer_files *read, struct error *error);
bool rebuild_roberta(struct tokenizer_files *read, struct error *error);
bool rebuild_siglip(struct tokenizer_files *read, struct error *error);
bool rebuild_siglip2(struct tokenizer_files *read, struct error *error);
bool rebuild_xlm_roberta(struct tokenizer_files *read, struct error *error);

bool renumber_xlm_roberta(struct tokenizer_files *read, json_t *vocabulary, struct error *error);
