# brine_embed(TARGET FILE...) builds files into a target. "page/style.css" becomes the string
# embedded_style_css, whose length is embedded_style_css_size_bytes.
function(brine_embed target)
  foreach(path ${ARGN})
    get_filename_component(name ${path} NAME)
    string(MAKE_C_IDENTIFIER "embedded_${name}" symbol)
    file(READ ${path} digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    file(CONFIGURE OUTPUT ${symbol}.c CONTENT "#include <stddef.h>
const unsigned char ${symbol}[] = {${bytes}0};
const size_t ${symbol}_size_bytes = sizeof ${symbol} - 1;\n")
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
endfunction()
