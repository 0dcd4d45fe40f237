target_sources(brine_prep PRIVATE
  bitmap.c decode_jpeg.c decode_png.c decode_webp.c format.c geometry.c image.c orientation.c
  picture.c png_metadata.c
  recipe.c recipe_reader.c recipe_settings.c recipe_timm.c recipe_transformers.c resize.c taps.c
  versions.c)
target_link_libraries(brine_prep PRIVATE
  PkgConfig::LIBJPEG PkgConfig::LIBPNG PkgConfig::LIBWEBP PkgConfig::ZLIB m)
