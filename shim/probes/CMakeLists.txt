set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cudaguard)

add_cuda_program(${folder}/runtime_probe.so runtime_probe.cu -cudart shared -shared -Xcompiler -fPIC)
add_executable(probe main.cpp device.cpp guarded_probes.cpp mark_probes.cpp
  question_probes.cpp unwaited_probes.cpp)
add_custom_target(runtime_probe ALL DEPENDS ${folder}/runtime_probe.so)
set_target_properties(probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
target_link_libraries(probe PRIVATE cudaguard_core)
