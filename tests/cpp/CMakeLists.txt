find_package(GTest REQUIRED)

add_executable(cpp_tests
  allocator_test.cpp
  devices.cpp
  digests_test.cpp
  errors_test.cpp
  heap.cpp
  operators_test.cpp
  packing_test.cpp
  plan_test.cpp
  planner_test.cpp
  soak_test.cpp)
target_compile_options(cpp_tests PRIVATE -Og)  # Compiling them takes far longer than running them.
target_link_libraries(cpp_tests PRIVATE samebits_conformance GTest::gmock_main)
if(SAMEBITS_WITH_CUDA)
  target_sources(cpp_tests PRIVATE cuda_test.cpp fingerprint_jobs_test.cpp)
  target_link_libraries(cpp_tests PRIVATE CUDA::cudart_static)
endif()
add_test(NAME cpp_tests COMMAND cpp_tests)

if(SAMEBITS_CLI)
  # Compiled here too, so that every build and the linters see it.
  add_library(parsers_fuzzer_check OBJECT ${PROJECT_SOURCE_DIR}/tests/fuzz/parsers.cpp)
  target_include_directories(parsers_fuzzer_check PRIVATE ${PROJECT_SOURCE_DIR}/cli)
  target_link_libraries(parsers_fuzzer_check PRIVATE samebits_checkpoint)
endif()

# The example doubles as the test that the public headers are C++17, and need nothing else.
add_executable(cpp17_example ${PROJECT_SOURCE_DIR}/examples/lookup.cpp)
set_target_properties(cpp17_example PROPERTIES CXX_STANDARD 17)
target_compile_options(cpp17_example PRIVATE -Wall -Wextra -pedantic-errors)
target_link_libraries(cpp17_example PRIVATE samebits::samebits)
add_test(NAME cpp17_example COMMAND cpp17_example)
set_tests_properties(cpp17_example PROPERTIES PASS_REGULAR_EXPRESSION "^fca9c22e1e1c482862c9340f5036439a 2 0\n$")

if(SAMEBITS_WITH_CUDA)
  add_executable(cuda_example ${PROJECT_SOURCE_DIR}/examples/same_on_gpu.cu)
  target_link_libraries(cuda_example PRIVATE samebits::samebits)
  add_test(NAME cuda_example COMMAND cuda_example)
  set_tests_properties(cuda_example PROPERTIES SKIP_REGULAR_EXPRESSION "^no usable GPU")
endif()
