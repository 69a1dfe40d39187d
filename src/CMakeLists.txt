# What the library, its Python module and its tests are compiled with.
add_library(samebits_internal INTERFACE)
target_include_directories(samebits_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(samebits_internal INTERFACE fmt::fmt Threads::Threads)
target_compile_definitions(samebits_internal INTERFACE
  SAMEBITS_WITH_CUDA=$<BOOL:${SAMEBITS_WITH_CUDA}>)
# Same bits: no fused multiply-add, and none of a parent project's fast math. Without traps and
# errno, loops with selects and square roots vectorise.
target_compile_options(samebits_internal INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-fast-math;-ffp-contract=off;-fno-trapping-math;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;--compress-mode=size;-Xcompiler=-ffp-contract=off>")

# Most files spend longer on these than on their own code.
target_precompile_headers(samebits_internal INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/core/precompiled.h>")

# GCC clears and copies shapes with `rep` instructions, whose start-up is a fifth of a small call.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(samebits_internal INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-mstringop-strategy=libcall>)
endif()

add_library(samebits STATIC
  core/build.cpp
  core/check.cpp
  core/dtype.cpp
  core/overlap.cpp
  core/row_copy.cpp
  core/shard.cpp
  core/view.cpp
  cpu/backend.cpp
  cpu/band.cpp
  cpu/block_cache.cpp
  cpu/rows.cpp
  cpu/simd.cpp
  cpu/threads.cpp
  cpu/transpose.cpp
  dist/agreement.cpp
  dist/communicator.cpp
  dist/embedding.cpp
  dist/executor.cpp
  dist/executor_setup.cpp
  dist/fingerprint.cpp
  dist/layout.cpp
  dist/mailboxes.cpp
  dist/md5.cpp
  dist/mpi.cpp
  dist/partition.cpp
  dist/planner.cpp
  dist/processes.cpp
  dist/rendezvous.cpp
  dist/reshard.cpp
  dist/sample.cpp
  dist/selection.cpp
  dist/shared_memory.cpp
  dist/sum_cpu.cpp
  dist/threads.cpp
  ops/argmax/argmax.cpp
  ops/argmax/cpu.cpp
  ops/embedding/backward.cpp
  ops/embedding/bag.cpp
  ops/embedding/cpu.cpp
  ops/embedding/dots_cpu.cpp
  ops/embedding/embedding.cpp
  ops/embedding/steps_cpu.cpp
  ops/fingerprint/cpu.cpp
  ops/fingerprint/fingerprint.cpp
  ops/fingerprint/grids.cpp
  ops/fingerprint/value.cpp
  ops/md5/cpu.cpp
  ops/md5/hasher.cpp
  ops/md5/host_streams.cpp
  ops/md5/md5.cpp
  ops/md5/schedule.cpp
  ops/random/cpu.cpp
  ops/random/generator.cpp
  ops/random/random.cpp
  ops/sample/cuts_cpu.cpp
  ops/sample/draw_cpu.cpp
  ops/sample/sample.cpp
  ops/segments/cpu.cpp
  ops/segments/group_cpu.cpp
  ops/topk/cpu.cpp
  ops/topk/topk.cpp)
add_library(samebits::samebits ALIAS samebits)
target_include_directories(samebits PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(samebits PUBLIC cxx_std_17)
target_link_libraries(samebits PRIVATE $<BUILD_INTERFACE:samebits_internal>
  fmt::fmt hwy::hwy OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
set_property(SOURCE core/build.cpp PROPERTY
  COMPILE_DEFINITIONS SAMEBITS_VERSION="${PROJECT_VERSION}")
# Kernels keep vectors in arrays, which needs a width that is known when they are compiled.
# SSSE3 would add a fifth to their build, for processors that the portable target serves too.
target_compile_definitions(samebits PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

if(SAMEBITS_WITH_CUDA)
  target_sources(samebits PRIVATE
    cuda/allocator.cpp
    cuda/backend.cpp
    cuda/copy.cu
    cuda/event.cpp
    cuda/gpus.cpp
    cuda/launch.cu
    cuda/pinned.cpp
    cuda/transpose.cu
    dist/nccl.cpp
    dist/steps.cu
    dist/sum.cu
    dist/watchdog.cu
    ops/argmax/cuda.cu
    ops/embedding/cuda.cu
    ops/embedding/dots.cu
    ops/embedding/few_ids.cu
    ops/embedding/steps.cu
    ops/fingerprint/cuda.cu
    ops/fingerprint/jobs.cpp
    ops/md5/cuda.cu
    ops/md5/device_streams.cpp
    ops/random/cuda.cu
    ops/random/device_offset.cu
    ops/sample/cuts.cu
    ops/sample/draw.cu
    ops/segments/cuda.cu
    ops/segments/group.cu
    ops/topk/cuda.cu)
  # Static, so that a program loads on a machine with no CUDA.
  target_link_libraries(samebits PRIVATE CUDA::cudart_static)
  include(${PROJECT_SOURCE_DIR}/cmake/standard-library.cmake)
  samebits_prefer_cxx_standard_library(samebits)
endif()
