# Each C file in unit/, tools/ and fuzz/ is one program, and lands in tests/ of the build folder.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

function(add_programs folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE commands ${ARGN})
  endforeach()
endfunction()

add_programs(unit PkgConfig::CMOCKA)
add_programs(tools)

if(BURRO_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL Clang)
  set_property(SOURCE ${input_sources} ${command_sources} DIRECTORY ${PROJECT_SOURCE_DIR}
               APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  add_library(fuzzer INTERFACE)
  target_compile_options(fuzzer INTERFACE -fsanitize=fuzzer -Wno-missing-prototypes)
  target_link_options(fuzzer INTERFACE -fsanitize=fuzzer)
  add_programs(fuzz fuzzer)
endif()
