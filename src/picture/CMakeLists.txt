pkg_check_modules(CUHASH_PNG REQUIRED IMPORTED_TARGET libpng>=1.6)
cuhash_add_module(
  SOURCES camera.c ceiling.c cloud.c colors.c draw.c legend.c picture.c png.c shade.c sketch.c
  DEPENDS kernels/runtime kernels/array src/array src/support
  LIBRARIES PkgConfig::CUHASH_PNG)
