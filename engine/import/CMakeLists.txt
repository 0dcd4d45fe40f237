add_library(brine_import STATIC
  batching.c candidates.c discover.c folder.c import.c importer.c labels.c model_definition.c
  model_files.c options.c patterns.c settings.c side_file.c signature.c tensor_names.c versions.c
  sentence_settings.c weights.c
  exported/constraints.c exported/dynamic_shapes.c exported/exported.c exported/expression.c
  exported/expression_parse.c exported/inputs.c exported/outputs.c exported/program.c
  exported/size_rules.c exported/tree.c
  families/bert.c families/bert_heads.c families/family.c families/layers.c families/resnet.c
  families/resnet_options.c families/timm.c families/transformers.c families/vit.c
  families/sentence_embedding.c families/submodules.c families/vit_options.c
  adapter.c companions.c neighbours.c
  modules/input_search.c modules/module.c modules/module_tree.c modules/pickled_config.c
  modules/spatial_layers.c modules/standard_layers.c
  triton/config.c triton/config_tensors.c triton/declared_shapes.c triton/proto_fields.c
  triton/proto_parse.c triton/proto_string.c)
target_link_libraries(brine_import PUBLIC brine_checkpoint brine_graph PRIVATE PkgConfig::JANSSON)
add_subdirectory(aten)
