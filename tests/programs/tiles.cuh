// The PTX of modern kernels, as functions. A program that includes this is built for one
// architecture, and has the scenarios that CAPABILITY allows.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "harness.hpp"

#define CAPABILITY (__CUDA_ARCH_LIST__ / 10)

// Macros, so that each instruction has the line of its use.
#define SHARED(pointer) static_cast<uint32_t>(__cvta_generic_to_shared(pointer))
#define LOAD_FOUR(manner, r, row)                                                        \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" manner ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"((r)[0]), "=r"((r)[1]), "=r"((r)[2]), "=r"((r)[3])                  \
               : "r"(SHARED(row))                                                        \
               : "memory")
#define STORE_FOUR(manner, row, r)                                                       \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" manner ".shared.b16 [%4], {%0,%1,%2,%3};" \
               :                                                                         \
               : "r"((r)[0]), "r"((r)[1]), "r"((r)[2]), "r"((r)[3]), "r"(SHARED(row))    \
               : "memory")
#define COPY_16(to, from, bytes_to_read)                        \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"  \
               :                                                \
               : "r"(SHARED(to)), "l"(from), "r"(bytes_to_read) \
               : "memory")
#define BULK_LOAD(to, from, bytes, barrier)                                                     \
  asm volatile(                                                                                 \
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \
      :                                                                                         \
      : "r"(SHARED(to)), "l"(from), "r"(bytes), "r"(SHARED(barrier))                            \
      : "memory")
#define BULK_STORE(to, from, bytes)                                          \
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" \
               :                                                             \
               : "l"(to), "r"(SHARED(from)), "r"(bytes)                      \
               : "memory")
#define BULK_ADD(to, from, bytes)                                                           \
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" \
               :                                                                            \
               : "l"(to), "r"(SHARED(from)), "r"(bytes)                                     \
               : "memory")

#if CAPABILITY >= 80
__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif

#if CAPABILITY >= 90
__device__ inline bool is_elected() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// Lets bulk copies see what this thread has written.
__device__ inline void publish() { asm volatile("fence.proxy.async;" ::: "memory"); }

__device__ inline void wait_for_bulk_stores() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

struct Mbarrier {
  uint64_t state;

  __device__ void init(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(SHARED(this)), "r"(arrivals)
                 : "memory");
    publish();
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(SHARED(this)) : "memory");
  }
  __device__ void arrive_and_expect(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SHARED(this)), "r"(bytes)
                 : "memory");
  }
  __device__ void wait(uint32_t parity) {
    asm volatile(
        "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN; }"
        :
        : "r"(SHARED(this)), "r"(parity)
        : "memory");
  }
};
#endif

template <class T>
T* zeroed(size_t count) {
  T* items = nullptr;
  OK(cudaMalloc(&items, count * sizeof(T)));
  OK(cudaMemset(items, 0, count * sizeof(T)));
  return items;
}
