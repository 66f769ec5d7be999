# A project of its own, since libFuzzer needs all code built by Clang. scripts/fuzz drives it.
cmake_minimum_required(VERSION 3.22)
project(cudaguard_fuzz LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Fuzz CACHE STRING "Build type" FORCE)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
# Unoptimised, because instrumented code is slow to optimise.
add_compile_options(-O0 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
add_subdirectory(../.. cudaguard EXCLUDE_FROM_ALL)
include_directories(${cudaguard_SOURCE_DIR})

add_executable(make_seeds make_seeds.cpp)
target_link_libraries(make_seeds PRIVATE cudaguard_process cudaguard_report_core)

foreach(subject log image ptx listing)
  add_executable(${subject}_fuzzer ${subject}_fuzzer.cpp)
  target_link_libraries(${subject}_fuzzer PRIVATE cudaguard_report_core)
  target_link_options(${subject}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
