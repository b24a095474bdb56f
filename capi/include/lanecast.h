/* lanecast: fast, bit-exact conversions between float types, and byte swaps.
 *
 * Every function may be called from any thread, and every pointer may have any alignment.
 * cbindgen writes this file from capi/src. */

#ifndef LANECAST_H
#define LANECAST_H

#include <stddef.h>
#include <stdint.h>

// `LANECAST_OK`, or why a call was refused with nothing written. More may be added.
typedef uint32_t lanecast_status;

// A float type.
typedef uint32_t lanecast_dtype;

// A rounding direction.
typedef uint32_t lanecast_rounding;

// Which NaNs come out.
typedef uint32_t lanecast_nan;

// A byte order.
typedef uint32_t lanecast_endian;

// All zero means the defaults. Start with `= {0}` in C, or `{}` in C++.
typedef struct lanecast_options {
  // A `LANECAST_ROUNDING_` value.
  lanecast_rounding rounding;
  // If not 0, overflows and infinities become the largest finite value, where values can round.
  uint32_t saturate;
  // A `LANECAST_NAN_` value.
  lanecast_nan nan;
  // A `LANECAST_ENDIAN_` value, for the source.
  lanecast_endian src_endian;
  // The same for the destination.
  lanecast_endian dst_endian;
  // It must be zero.
  uint32_t reserved[11];
} lanecast_options;

// How many values a conversion could not keep as they were.
typedef struct lanecast_report {
  // Inputs that were NaN.
  uint64_t nan;
  // Finite inputs that, once rounded, exceed the target's largest value.
  uint64_t overflowed;
  // Non-zero inputs that became zero.
  uint64_t underflowed;
  // Inputs other than NaNs whose value changed, the overflowed and underflowed ones included.
  uint64_t inexact;
  // It is set to zero.
  uint64_t reserved[4];
} lanecast_report;

// Done.
#define LANECAST_OK 0

// A pointer is null, and the count is not 0.
#define LANECAST_ERROR_NULL 1

// Memory that is written overlaps other memory of the call.
#define LANECAST_ERROR_OVERLAP 2

// The values would take more bytes than any object has.
#define LANECAST_ERROR_SIZE 3

// A type is none of the `lanecast_dtype` values.
#define LANECAST_ERROR_DTYPE 4

// A rounding, a NaN policy or a byte order is unknown.
#define LANECAST_ERROR_OPTION 5

// The reserved space of the options is not all zero.
#define LANECAST_ERROR_RESERVED 6

// The width of an element is 0.
#define LANECAST_ERROR_WIDTH 7

// A bug in lanecast. After this one alone, the destination may have been written.
#define LANECAST_ERROR_INTERNAL 8

// `double`.
#define LANECAST_F64 1

// `float`.
#define LANECAST_F32 2

// IEEE 754 half precision.
#define LANECAST_F16 3

// bfloat16.
#define LANECAST_BF16 4

// float8_e4m3fn.
#define LANECAST_F8E4M3 5

// float8_e5m2.
#define LANECAST_F8E5M2 6

// float8_e4m3fnuz.
#define LANECAST_F8E4M3FNUZ 7

// float8_e5m2fnuz.
#define LANECAST_F8E5M2FNUZ 8

// To nearest, ties to even.
#define LANECAST_ROUNDING_NEAREST_EVEN 0

// Truncation.
#define LANECAST_ROUNDING_TOWARD_ZERO 1

// Upward.
#define LANECAST_ROUNDING_TOWARD_POSITIVE 2

// Downward.
#define LANECAST_ROUNDING_TOWARD_NEGATIVE 3

// They keep their sign and their payload.
#define LANECAST_NAN_PROPAGATE 0

// The positive quiet one with no payload.
#define LANECAST_NAN_CANONICAL 1

// Paddle's on the CPU.
#define LANECAST_NAN_PADDLE 2

// ONNX Runtime's on the CPU.
#define LANECAST_NAN_ONNX_RUNTIME 3

// Eigen's.
#define LANECAST_NAN_EIGEN 4

// CUDA's.
#define LANECAST_NAN_CUDA 5

// This CPU's.
#define LANECAST_ENDIAN_NATIVE 0

// The most significant byte first.
#define LANECAST_ENDIAN_BIG 1

// The least significant byte first.
#define LANECAST_ENDIAN_LITTLE 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Converts `count` values, each rounded once.
//
// `src` and `dst` each have room for that many, and do not overlap. They may be null if `count` is 0.
// `options` may be null for the defaults. `report` may be null, which is faster.
lanecast_status lanecast_convert(const void *src,
                                 lanecast_dtype from,
                                 void *dst,
                                 lanecast_dtype to,
                                 size_t count,
                                 const struct lanecast_options *options,
                                 struct lanecast_report *report);

// Reverses the bytes of each of `count` elements of `width` bytes. Any width but 0 works.
//
// `src` and `dst` each have room for that many. They are equal, or else do not overlap. They may be
// null if `count` is 0.
lanecast_status lanecast_swap(const void *src, void *dst, size_t count, size_t width);

// What a status means. It is never null, and lasts as long as the library is loaded.
const char *lanecast_status_message(lanecast_status status);

// The name of the backend that this CPU gets, such as "avx2". It lasts as long as the library is loaded.
const char *lanecast_backend(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LANECAST_H */
