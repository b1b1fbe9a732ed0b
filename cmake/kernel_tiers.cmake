# Each tier of CPU kernels is one file, compiled for its own instruction set and chosen at run time.
set(tier_folder ${PROJECT_SOURCE_DIR}/src/backends/cpu/tiers)
set(tiers plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND tiers avx2 avx_vnni avx512)
  set(avx2_flags -mavx2 -mfma -mf16c -mtune=znver2) # Haswell has no PREFETCHW
  set(avx_vnni_flags ${avx2_flags} -mprfchw -mavxvnni)
  set(avx512_flags ${avx2_flags} -mprfchw -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND tiers neon neon_dot)
  set(neon_dot_flags -march=armv8.2-a+dotprod)
endif()

get_target_property(core_sources core SOURCES)
list(FILTER core_sources EXCLUDE REGEX /cpu/tiers/)
foreach(tier ${tiers})
  list(APPEND core_sources ${tier_folder}/${tier}.c)
  set_property(SOURCE ${tier_folder}/${tier}.c APPEND PROPERTY COMPILE_OPTIONS ${${tier}_flags})
endforeach()
set_property(TARGET core PROPERTY SOURCES ${core_sources})

if(BURRO_SANITIZE)
  target_compile_definitions(core PRIVATE BURRO_SANITIZE)
else()
  # At -O2 GCC otherwise vectorises only loops whose count it knows.
  target_compile_options(core PRIVATE -ftree-vectorize)
endif()
