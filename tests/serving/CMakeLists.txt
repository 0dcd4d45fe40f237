add_library(brine_test_rig STATIC gated_backend.c rig.c)
target_link_libraries(brine_test_rig PUBLIC brine_test_fixtures brine_test_model_folder)

brine_test(serving
  SOURCES test_admission.c test_batch_answers.c test_batch_forming.c test_batch_rows.c
          test_conditions.c test_long_runs.c test_parallel_for.c test_queues.c test_random_load.c
          test_repository.c test_single_core_lanes.c test_size_rules.c
  LIBRARIES brine_test_rig)
