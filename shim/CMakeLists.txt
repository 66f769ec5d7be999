# The tools take only this part of the shim, and the headers in log/.
set(shared_sources options/job.cpp options/launcher_link.cpp options/log_name.cpp
  options/options.cpp options/suppressions.cpp log/signature.cpp)
add_library(cudaguard_options STATIC ${shared_sources})

set(library_sources entry.cpp hooks/lookups.cpp hooks/wrappers.cpp)
file(GLOB exported_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} api/*.cpp)
file(GLOB core_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(REMOVE_ITEM core_sources ${shared_sources} ${library_sources} ${exported_sources})

add_library(cudaguard_core STATIC ${core_sources})
target_link_libraries(cudaguard_core PUBLIC cudaguard_options cuda_headers Threads::Threads
  ${CMAKE_DL_LIBS})
set_source_files_properties(hooks/cupti_search.cpp PROPERTIES
  COMPILE_DEFINITIONS CUDAGUARD_TOOLKIT_ROOT="${CUDA_ROOT}")
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/device/own_kernels.ptx)
set_source_files_properties(device/own_kernels.cpp PROPERTIES
  COMPILE_DEFINITIONS OWN_KERNELS_PTX="${kernels}" OBJECT_DEPENDS ${kernels})
set(script ${CMAKE_CURRENT_SOURCE_DIR}/torch/describe_tensors.py)
set_source_files_properties(torch/hooks.cpp PROPERTIES
  COMPILE_DEFINITIONS DESCRIBE_TENSORS_SCRIPT="${script}" OBJECT_DEPENDS ${script})

add_library(cudaguard_shim SHARED ${library_sources} ${exported_sources})
set_target_properties(cudaguard_shim PROPERTIES OUTPUT_NAME cudaguard)
target_link_libraries(cudaguard_shim PRIVATE cudaguard_core)
make_guest_library(cudaguard_shim ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
