# The target demo_NAME builds one program, and `demos` builds them all.
add_custom_target(demos)
file(GLOB sources CONFIGURE_DEPENDS *.cu)
foreach(source ${sources} ${PROJECT_SOURCE_DIR}/scripts/has_gpu.cu)
  get_filename_component(name ${source} NAME_WE)
  add_cuda_program(${PROJECT_BINARY_DIR}/demos/${name} ${source} ${NVCC_USUAL_FLAGS})
  add_custom_target(demo_${name} DEPENDS ${PROJECT_BINARY_DIR}/demos/${name})
  add_dependencies(demos demo_${name})
endforeach()
