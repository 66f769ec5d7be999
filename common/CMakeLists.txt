# All that the shim and the tools share.
file(GLOB format_sources CONFIGURE_DEPENDS format/*.cpp)
add_library(cudaguard_format STATIC ${format_sources})
