# CMake puts the folders of nvcc's host compiler on the link line, where an older libstdc++ would
# hide the C++ compiler's. This makes whatever links `target` look in the right one first.
function(samebits_prefer_cxx_standard_library target)
  find_library(samebits_libstdcxx stdc++
    PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH NO_CACHE)
  if(samebits_libstdcxx)
    cmake_path(GET samebits_libstdcxx PARENT_PATH folder)
    target_link_options(${target} INTERFACE "$<BUILD_INTERFACE:$<HOST_LINK:-L${folder}>>")
  endif()
endfunction()
