target_sources(brine_prep PRIVATE
  added_tokens.c array.c bpe.c character_classes.c characters.c charsmap.c encode.c fields.c
  normaliser.c pattern.c pattern_classes.c pattern_syntax.c pipeline.c post_processor.c pre_tokenizer.c
  pre_tokenizer_read.c special_tokens.c tokenizer.c tokenizer_class.c tokenizer_files.c trie.c
  unicode_forms.c unicode_tables.c unigram.c vocabulary_file.c word_model.c wordpiece.c)
target_link_libraries(brine_prep PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC m)
