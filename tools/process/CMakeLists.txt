add_library(cudaguard_process STATIC nvdisasm.cpp process.cpp)
target_link_libraries(cudaguard_process PRIVATE fmt::fmt)
