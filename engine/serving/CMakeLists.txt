add_library(brine_serving STATIC
  batch.c buckets.c model.c model_queue.c preparation.c repository.c repository_lookup.c
  repository_successor.c row_parts.c scheduler.c signature_check.c solo_share.c solo_workers.c
  sources.c statistics.c token_packing.c turn.c waiting_models.c
  admission/admission.c admission/backlog.c admission/flood.c
  check/comparison.c check/reference.c check/samples.c check/self_check.c check/trial.c)
target_link_libraries(brine_serving PUBLIC brine_import brine_plan brine_prep)
