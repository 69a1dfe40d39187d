# A project of its own that uses samebits: an installed one, or with -DSAMEBITS_SOURCE=... a checkout.
cmake_minimum_required(VERSION 4.4)
project(samebits_examples LANGUAGES CXX)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

if(SAMEBITS_SOURCE)
  add_subdirectory(${SAMEBITS_SOURCE} samebits)
else()
  find_package(samebits 0.1 REQUIRED)
endif()

add_executable(lookup ../lookup.cpp)
target_link_libraries(lookup PRIVATE samebits::samebits)

if(CMAKE_CUDA_COMPILER)
  add_executable(same_on_gpu ../same_on_gpu.cu)
  target_link_libraries(same_on_gpu PRIVATE samebits::samebits)
endif()
