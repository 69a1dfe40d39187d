# Sets SAMEBITS_WITH_CUDA, and enables the language if it is true.

set(oldest_cuda 12.8)
set(SAMEBITS_WITH_CUDA ${SAMEBITS_CUDA})

# nvcc refuses a host compiler that is newer than itself, and 12.8 stops at GCC 14.
if(SAMEBITS_CUDA AND NOT CMAKE_CUDA_COMPILER_LOADED AND NOT CMAKE_CROSSCOMPILING
    AND NOT DEFINED ENV{CUDAHOSTCXX} AND NOT DEFINED ENV{NVCC_CCBIN})
  find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-14 g++-13 g++-12 g++-15)
  if(CMAKE_CUDA_HOST_COMPILER)
    set(ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER})  # check_language ignores the variable.
  endif()
endif()

if(SAMEBITS_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(SAMEBITS_WITH_CUDA ${CMAKE_CUDA_COMPILER})
  set(nvcc ${CMAKE_CUDA_COMPILER})
  find_program(nvcc nvcc NO_CACHE)  # It searches only if the check found none that works.
  if(nvcc)
    execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner)
    if(banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS oldest_cuda)
      message(WARNING "samebits: the GPU code needs CUDA ${oldest_cuda}, and nvcc is ${CMAKE_MATCH_1}")
      set(SAMEBITS_WITH_CUDA OFF)
    elseif(NOT CMAKE_CUDA_COMPILER)
      message(FATAL_ERROR "samebits: ${nvcc} can't compile a test program. Name a host compiler "
        "that it supports in CUDAHOSTCXX and configure afresh, or set SAMEBITS_CUDA to OFF.")
    endif()
  endif()
endif()
if(NOT SAMEBITS_WITH_CUDA)
  message(STATUS "samebits: building for the CPU alone")
  return()
endif()

enable_language(CUDA)
find_package(CUDAToolkit ${oldest_cuda} REQUIRED)

# nvcc's own default, which a parent project may have too, is older than the kernels allow.
list(FILTER CMAKE_CUDA_ARCHITECTURES EXCLUDE REGEX "^[0-7][0-9](-|$)")
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Ampere and Ada, Hopper, and both kinds of Blackwell. Any other compiles Hopper's PTX.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 100-real 120-real)
endif()

# nvcc has C++23 only from 13.3 on.
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
