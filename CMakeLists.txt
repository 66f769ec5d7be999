cmake_minimum_required(VERSION 3.22)
project(cudaguard VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "cudaguard is for Linux.")
endif()

option(CUDAGUARD_TESTS "Build the tests" OFF)
option(CUDAGUARD_BENCHMARKS "Build the benchmarks" OFF)
option(CUDAGUARD_WERROR "Treat warnings as errors" OFF)
option(CUDAGUARD_BUILD_SPEED "Use precompiled headers and unity builds, which hide files from linters" ON)
set(CUDAGUARD_TEST_TOOLS "" CACHE PATH "Another build folder, whose venv, NVIDIA driver and nvdisasm the tests use")
set(CUDAGUARD_BUNDLE "" CACHE PATH "For the release: the prefix whose libraries are installed as well")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition
  $<$<BOOL:${CUDAGUARD_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # In "text" + std::string, GCC 12 sees overlaps and overruns, depending on what it has inlined.
  add_compile_options(-Wno-restrict -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)
endif()
include_directories(${PROJECT_SOURCE_DIR})
if(CUDAGUARD_BUNDLE)
  include_directories(SYSTEM ${CUDAGUARD_BUNDLE}/include)
  add_link_options(-static-libstdc++ -static-libgcc LINKER:-rpath-link,${CUDAGUARD_BUNDLE}/lib)
endif()

if(CUDAGUARD_BUILD_SPEED AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC collects its garbage once its heap has 128 MB, and a precompiled header nearly fills that.
  add_compile_options(--param=ggc-min-heapsize=524288)
endif()
if(CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache$")
  # Without this, ccache stores nothing that uses a precompiled header.
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
endif()
if(CUDAGUARD_TEST_TOOLS)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  foreach(tool venv nvidia-driver bin/nvdisasm)
    file(CREATE_LINK ${CUDAGUARD_TEST_TOOLS}/${tool} ${PROJECT_BINARY_DIR}/${tool} SYMBOLIC)
  endforeach()
endif()

include(cmake/Dependencies.cmake)
include(cmake/CudaToolkit.cmake)

# For a library that is loaded into other people's programs. It brings its own C++ runtime, so that
# it neither needs nor imposes a version of libstdc++, and it exports only what the script lists.
function(make_guest_library target version_script)
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${version_script},--gc-sections,--as-needed,-z,nodelete,-z,defs)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${version_script})
endfunction()

# A command prefers the libraries that a bundle brings. An RPATH, unlike a RUNPATH, covers theirs too.
function(make_command target)
  target_compile_definitions(${target} PRIVATE CUDAGUARD_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES BUILD_RPATH $ORIGIN/../lib/cudaguard/bundled
    INSTALL_RPATH $ORIGIN/../lib/cudaguard/bundled)
endfunction()

add_subdirectory(common)
add_subdirectory(shim)
add_subdirectory(tools/process)
add_subdirectory(tools/ptx)
add_subdirectory(tools/sim)
add_subdirectory(tools/report)
add_subdirectory(tools/cudaguard)
add_subdirectory(shim/probes)
add_subdirectory(demo_kernels)
include(cmake/Install.cmake)

if(CUDAGUARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(CUDAGUARD_BENCHMARKS OR CUDAGUARD_TESTS)
  add_subdirectory(benchmarks)
endif()

if(CUDAGUARD_BUILD_SPEED)
  include(cmake/BuildSpeed.cmake)
endif()
