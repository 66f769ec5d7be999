# For the tests against NVIDIA's own libraries.
add_library(lookup_spy MODULE lookup_spy.cpp)
set_target_properties(lookup_spy PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lookup_spy PRIVATE ${CMAKE_DL_LIBS})

if(CUDA_12_PACKAGES)
  add_executable(runtime_12_static ../programs/runtime_12.cpp)
  set_target_properties(runtime_12_static PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_include_directories(runtime_12_static SYSTEM PRIVATE ${CUDA_12_INCLUDE})
  target_link_libraries(runtime_12_static PRIVATE
    ${CUDA_12_PACKAGES}/cuda_runtime/lib/libcudart_static.a Threads::Threads rt ${CMAKE_DL_LIBS})
endif()

foreach(major 12 13)
  add_library(fake_cupti_${major} SHARED fake_cupti.cpp)
  target_compile_definitions(fake_cupti_${major} PRIVATE MAJOR_VERSION=${major})
  set_target_properties(fake_cupti_${major} PROPERTIES OUTPUT_NAME cupti SOVERSION ${major})
  add_library(fake_profiler_${major} MODULE fake_profiler.cpp)
  target_link_libraries(fake_profiler_${major} PRIVATE fake_cupti_${major})
  set_target_properties(fake_cupti_${major} fake_profiler_${major} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cupti_${major})
endforeach()

# Each has the name and the versioned symbols of a release of cuBLAS, and a library that calls it.
foreach(major 12 13)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/cublas_${major})
  file(CONFIGURE OUTPUT ${folder}/exports.map CONTENT "libcublas.so.${major} { global: cublas*; };\n")
  add_library(fake_cublas_${major} SHARED fake_cublas.cpp)
  target_compile_definitions(fake_cublas_${major} PRIVATE MAJOR_VERSION=${major})
  target_link_options(fake_cublas_${major} PRIVATE LINKER:--version-script=${folder}/exports.map)
  set_target_properties(fake_cublas_${major} PROPERTIES OUTPUT_NAME cublas SOVERSION ${major})
  add_library(cublas_user_${major} MODULE cublas_user.cpp)
  target_link_libraries(cublas_user_${major} PRIVATE fake_cublas_${major})
  target_link_options(cublas_user_${major} PRIVATE LINKER:-z,lazy)
  set_target_properties(fake_cublas_${major} cublas_user_${major} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${folder})
endforeach()

# Each of these depends on the one before it, and all import from cuBLAS.
set(below sim_driver fake_cublas_13)
foreach(place first second third)
  add_library(constructed_${place} SHARED constructed.cpp cublas_user.cpp)
  target_compile_definitions(constructed_${place} PRIVATE PLACE="${place}")
  target_link_options(constructed_${place} PRIVATE LINKER:--no-as-needed,-z,lazy)
  target_link_libraries(constructed_${place} PRIVATE cuda_headers ${below})
  set_target_properties(constructed_${place} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  list(APPEND below constructed_${place})
endforeach()
