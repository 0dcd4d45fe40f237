add_library(brine_prep STATIC class_scores.c entities.c prediction.c prep.c prompts.c text_inputs.c)
target_link_libraries(brine_prep PUBLIC brine_import PRIVATE PkgConfig::JANSSON)
add_subdirectory(image)
add_subdirectory(text)
