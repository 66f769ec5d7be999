# Finds nvcc and the headers of CUDA and CUPTI. Nothing of NVIDIA's is linked, so CMake's own
# FindCUDAToolkit, which insists on a runtime library and lags behind new layouts, is not used.
if(NOT "$ENV{CUDAGUARD_TOOLKIT}" STREQUAL pip)
  find_program(NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
# Where NVIDIA's pip packages may be. pip puts those that the backend asks for into a folder of their
# own, which is on Python's path but not among CMake's prefixes.
set(package_folders ${CMAKE_PREFIX_PATH})
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
    OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND package_folders ${python_path})
endif()
find_program(NVCC nvcc PATHS ${package_folders} PATH_SUFFIXES nvidia/cu13/bin NO_DEFAULT_PATH)
if(NOT NVCC)
  message(FATAL_ERROR "nvcc was not found. Install the CUDA toolkit (12 or 13), or set CUDA_HOME. "
    "`pip install` fetches what it needs of the toolkit, unless build isolation is turned off.")
endif()
file(REAL_PATH ${NVCC} nvcc_file)
get_filename_component(CUDA_ROOT ${nvcc_file}/../.. ABSOLUTE)

set(include_hints ${CUDA_ROOT}/include ${CUDA_ROOT}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${include_hints} REQUIRED)
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${include_hints} ${CUDA_ROOT}/extras/CUPTI/include)
if(NOT CUPTI_INCLUDE_DIR)
  message(FATAL_ERROR "cupti.h was not found. Install the toolkit's CUPTI development package "
    "(cuda-cupti-dev-* or libcupti-dev), or set CUPTI_INCLUDE_DIR.")
endif()

file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h version_line REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" CUDA_VERSION "${version_line}")
math(EXPR CUDA_MAJOR "${CUDA_VERSION} / 1000")
if(CUDA_MAJOR LESS 12)
  message(FATAL_ERROR "cudaguard needs CUDA 12 or 13, but ${CUDA_INCLUDE_DIR} is CUDA ${CUDA_MAJOR}.")
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})

set(NVCC_USUAL_FLAGS -g -lineinfo -cudart shared)

set(nvcc_host_flags)
if(CUDA_ROOT MATCHES "/nvidia/cu13$")
  # A wheel holds no links, so it lacks the name that `-cudart shared` asks for.
  set(CUDA_IS_FROM_PIP ON)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cudart)
  file(CREATE_LINK ${CUDA_ROOT}/lib/libcudart.so.13 ${PROJECT_BINARY_DIR}/cudart/libcudart.so SYMBOLIC)
  list(APPEND nvcc_host_flags -L${PROJECT_BINARY_DIR}/cudart -L${CUDA_ROOT}/lib)
endif()
if(CUDAGUARD_BUNDLE)
  list(APPEND nvcc_host_flags -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler -static-libstdc++,-static-libgcc)
endif()

# add_cuda_program(OUTPUT SOURCE [nvcc flags...])
function(add_cuda_program output source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(folder ${output} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${output}
    COMMAND ${NVCC} -std=c++17 --extended-lambda
      -Wno-deprecated-gpu-targets -I${PROJECT_SOURCE_DIR} -MD -MF ${output}.d ${source} -o ${output}
      -L${CUDA_ROOT}/lib64/stubs -L${CUDA_ROOT}/lib/stubs ${nvcc_host_flags}
      -Xlinker --enable-new-dtags,-rpath,${CUDA_ROOT}/lib64 ${ARGN}
    DEPENDS ${source}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()

# Beside a CUDA 13 toolkit, NVIDIA's pip packages supply CUDA 12's headers. `make test` fetches them.
set(CUDA_12_PACKAGES "" CACHE PATH "The nvidia folder of site-packages, with the cu12 runtime and nvcc")
if(NOT CUDA_12_PACKAGES)
  file(GLOB CUDA_12_PACKAGES ${PROJECT_BINARY_DIR}/venv/lib/python*/site-packages/nvidia)
endif()
foreach(prefix ${package_folders})
  if(NOT CUDA_12_PACKAGES AND EXISTS ${prefix}/nvidia/cuda_nvcc/include
      AND EXISTS ${prefix}/nvidia/cuda_runtime/include)
    set(CUDA_12_PACKAGES ${prefix}/nvidia)
  endif()
endforeach()
set(CUDA_12_INCLUDE ${CUDA_12_PACKAGES}/cuda_runtime/include ${CUDA_12_PACKAGES}/cuda_nvcc/include)
