/* lanecast: fast, bit-exact conversions between float types, scaled blocks, integer samples and byte swaps.
 *
 * Every function may be called from any thread, and every pointer may have any alignment.
 * cbindgen writes this file from capi/src. */

#ifndef LANECAST_H
#define LANECAST_H

#include <stddef.h>
#include <stdint.h>

// As an extent of a block, all the rows or all the columns of a matrix.
#define LANECAST_WHOLE_AXIS 18446744073709551615ull

// The first number of this header's version.
#define LANECAST_VERSION_MAJOR 0

// The second number.
#define LANECAST_VERSION_MINOR 2

// The third number.
#define LANECAST_VERSION_PATCH 0

// All three in one number, which is greater in each later version.
#define LANECAST_VERSION (((LANECAST_VERSION_MAJOR * 1000000) + (LANECAST_VERSION_MINOR * 1000)) + LANECAST_VERSION_PATCH)

// `LANECAST_OK`, or why a call was refused with nothing written. More may be added.
typedef uint32_t lanecast_status;

// A type of values, codes, scales or samples. The first eight are the float types.
typedef uint32_t lanecast_dtype;

// A byte order.
typedef uint32_t lanecast_endian;

// How the scale of a block is chosen.
typedef uint32_t lanecast_scale_rule;

// What a global scale does to the scale of each block.
typedef uint32_t lanecast_global_operation;

// A stack of matrices whose values are codes times the scales of their blocks. Codes and scales are in
// row-major order, and blocks at the edges may be smaller. Start with `= {0}` in C, or `{}` in C++.
typedef struct lanecast_blocks {
  // How many matrices there are. 0 counts as 1.
  uint64_t matrices;
  // The rows of each matrix.
  uint64_t rows;
  // The values in each row.
  uint64_t columns;
  // The rows that share a scale, or `LANECAST_WHOLE_AXIS`.
  uint64_t block_rows;
  // The columns that share a scale, or `LANECAST_WHOLE_AXIS`.
  uint64_t block_columns;
  // An 8-bit float type, or one of the types from `LANECAST_F4X2` to `LANECAST_U8`.
  lanecast_dtype code;
  // A float type, or `LANECAST_E8M0`.
  lanecast_dtype scale;
  // The byte order of the scales.
  lanecast_endian scale_endian;
  // A `LANECAST_SCALE_RULE_` value.
  lanecast_scale_rule scale_rule;
  // A `LANECAST_GLOBAL_` value.
  lanecast_global_operation global_operation;
  // A second scale for the whole tensor, if there is such an operation.
  float global_scale;
  // What each code stands for, if `code` is `LANECAST_TABLE`.
  float table[16];
  // For `LANECAST_TABLE`: if not 0, the first code of a byte is in its high four bits, as in bitsandbytes.
  uint32_t high_first;
  // The caller must set this space to zero.
  uint32_t reserved[15];
} lanecast_blocks;

// Where the codes and the scales of some values lie among those of their tensor.
typedef struct lanecast_location {
  // The index of the first byte of codes.
  uint64_t first_code_byte;
  // How many bytes of codes there are.
  uint64_t code_bytes;
  // The index of the first scale, and of the first zero point.
  uint64_t first_scale;
  // How many scales there are, and as many zero points.
  uint64_t scales;
  // The library sets this space to zero.
  uint64_t reserved[4];
} lanecast_location;

// A rounding direction.
typedef uint32_t lanecast_rounding;

// Chooses the bits of the NaNs that come out.
typedef uint32_t lanecast_nan;

// Options that are all zero are the defaults. Start with `= {0}` in C, or `{}` in C++.
typedef struct lanecast_options {
  // A `LANECAST_ROUNDING_` value.
  lanecast_rounding rounding;
  // If not 0, overflows and infinities become the largest finite value, where values can round.
  uint32_t saturate;
  // A `LANECAST_NAN_` value.
  lanecast_nan nan;
  // A `LANECAST_ENDIAN_` value, for the source.
  lanecast_endian src_endian;
  // A `LANECAST_ENDIAN_` value, for the destination.
  lanecast_endian dst_endian;
  // If not 0, they become NaNs in a type that has no infinity, where by default they saturate.
  // `saturate` must then be 0.
  uint32_t ieee_overflow;
  // The caller must set this space to zero.
  uint32_t reserved[10];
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
  // The library sets this space to zero.
  uint64_t reserved[4];
} lanecast_report;

// A value of ggml's `enum ggml_type`. These can be read and written: `Q4_0`, `Q4_1`, `Q5_0`, `Q5_1`,
// `Q8_0`, `Q2_K` to `Q6_K`, `IQ4_NL` and `IQ4_XS`. `MXFP4` and `NVFP4` can only be read.
typedef uint32_t lanecast_ggml_type;

// A block's scale comes from its largest magnitude. For `LANECAST_E8M0`, that is the rule of the OCP's MX formats.
#define LANECAST_SCALE_RULE_MAX 0

// The same, but a `LANECAST_E8M0` is rounded up, so that no value is clamped.
#define LANECAST_SCALE_RULE_ROUND_UP 1

// The one of a few with the least error. It takes integer and FP4 codes, in blocks of one row and at
// most 256 values.
#define LANECAST_SCALE_RULE_SEARCH 2

// There is no global scale.
#define LANECAST_GLOBAL_NONE 0

// Each scale is multiplied by the global scale, as in ModelOpt's NVFP4.
#define LANECAST_GLOBAL_MULTIPLY 1

// Each scale is divided by the global scale, as in compressed-tensors' NVFP4.
#define LANECAST_GLOBAL_DIVIDE 2

// Done.
#define LANECAST_OK 0

// A pointer that is needed is null. One to an array is not needed if the count is 0.
#define LANECAST_ERROR_NULL 1

// Memory that is written overlaps other memory of the call.
#define LANECAST_ERROR_OVERLAP 2

// The values would take more bytes than any object has.
#define LANECAST_ERROR_SIZE 3

// A type is unknown, or is not one that the function takes there.
#define LANECAST_ERROR_DTYPE 4

// A rounding, a NaN policy, a byte order, a scale rule or an operation is unknown.
#define LANECAST_ERROR_OPTION 5

// The reserved space of a struct is not all zero.
#define LANECAST_ERROR_RESERVED 6

// The width of an element or of a field is 0, or a record has no field.
#define LANECAST_ERROR_WIDTH 7

// A bug in lanecast. After this one alone, the destination may have been written.
#define LANECAST_ERROR_INTERNAL 8

// No backend of that name runs on this CPU.
#define LANECAST_ERROR_BACKEND 32

// The stride of the destination is less than the length of its rows.
#define LANECAST_ERROR_STRIDE 33

// A block is empty, or a block or a row of 4-bit codes has an odd width.
#define LANECAST_ERROR_BLOCK 34

// The values lie outside the tensor, or start or end inside a byte of codes.
#define LANECAST_ERROR_RANGE 35

// The values start or end inside a block that is needed whole, or inside a row of tall blocks.
#define LANECAST_ERROR_SPLIT_BLOCK 36

// There are zero points, but the codes are no integers.
#define LANECAST_ERROR_ZEROS 37

// The search does not take these codes or blocks, or lacks the values.
#define LANECAST_ERROR_SEARCH 38

// To choose scales, the global scale must be positive and finite.
#define LANECAST_ERROR_GLOBAL_SCALE 39

// A value is a NaN, or too large for the type of ggml's.
#define LANECAST_ERROR_VALUE 40

// An importance is negative or not finite, or their count is not whole blocks that divide the values.
#define LANECAST_ERROR_IMPORTANCE 41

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

// A power of two in one byte. It is only a scale.
#define LANECAST_E8M0 16

// Two FP4 (E2M1) codes in a byte, the first in the low four bits.
#define LANECAST_F4X2 17

// Two unsigned 4-bit codes in a byte, the first in the low four bits. Their zero point defaults to 8.
#define LANECAST_U4X2 18

// Two 4-bit indices into a table in a byte, as in NF4. Such codes can only be dequantised.
#define LANECAST_TABLE 19

// `int8_t`, as a sample or as a code. Its zero point defaults to 0.
#define LANECAST_I8 20

// `uint8_t`, as a sample or as a code. Its zero point defaults to 128.
#define LANECAST_U8 21

// `int16_t`, as a sample.
#define LANECAST_I16 22

// `uint16_t`, as a sample.
#define LANECAST_U16 23

// A signed sample of three bytes.
#define LANECAST_I24 24

// `int32_t`, as a sample.
#define LANECAST_I32 25

// `uint32_t`, as a sample.
#define LANECAST_U32 26

// An unsigned sample of three bytes.
#define LANECAST_U24 27

// Rounds to the nearest value, and ties to even.
#define LANECAST_ROUNDING_NEAREST_EVEN 0

// Truncation.
#define LANECAST_ROUNDING_TOWARD_ZERO 1

// Upward.
#define LANECAST_ROUNDING_TOWARD_POSITIVE 2

// Downward.
#define LANECAST_ROUNDING_TOWARD_NEGATIVE 3

// NaNs keep their sign and their payload.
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

// The byte order of this CPU.
#define LANECAST_ENDIAN_NATIVE 0

// The most significant byte first.
#define LANECAST_ENDIAN_BIG 1

// The least significant byte first.
#define LANECAST_ENDIAN_LITTLE 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The `LANECAST_VERSION` of the library that is running, which may be later than the header's.
uint32_t lanecast_version(void);

// What a status means. It is never null, and lasts as long as the library is loaded.
const char *lanecast_status_message(lanecast_status status);

// The name of the backend that calls use, such as "avx2". It lasts as long as the library is loaded.
const char *lanecast_backend(void);

// The name of each backend that this CPU can run, from "scalar" at index 0 to the best one, and then null.
const char *lanecast_available_backend(size_t index);

// Makes later calls on all threads use the backend with this `name`, or the best one if it is null.
// Only their speed changes, since every backend gives the same bits.
lanecast_status lanecast_set_backend(const char *name);

// The bytes in a value of this type, or 0 if it is unknown. For two codes in a byte it is 1.
size_t lanecast_dtype_size(lanecast_dtype dtype);

// The name of a type, such as "bf16", or null if it is unknown. It lasts as long as the library is loaded.
const char *lanecast_dtype_name(lanecast_dtype dtype);

// Says where the codes and the scales of `count` values lie, from the value with the index `first`.
//
// Values are counted through the whole tensor, in row-major order. The other functions on blocks take
// such a run of values too, and their pointers are to the run's own values, codes and scales. For a whole
// tensor `first` is 0, and this gives the sizes of its buffers.
lanecast_status lanecast_locate(const struct lanecast_blocks *blocks,
                                uint64_t first,
                                size_t count,
                                struct lanecast_location *location);

// Writes `count` values of a quantised tensor in the float type `to`.
//
// `zeros` has a byte for each scale of integer codes, or is null for the default zero point. `options`
// apply as the products are converted, and may be null. `report` may be null, which is faster.
lanecast_status lanecast_dequantize(const struct lanecast_blocks *blocks,
                                    uint64_t first,
                                    size_t count,
                                    const void *codes,
                                    const void *scales,
                                    const void *zeros,
                                    void *dst,
                                    lanecast_dtype to,
                                    const struct lanecast_options *options,
                                    struct lanecast_report *report);

// Chooses the scales for `count` values of the float type `from`, and writes them and the codes.
//
// The values must be whole blocks, and whole rows of blocks if a block has several rows. Of `options`,
// which may be null, only `src_endian` is used.
lanecast_status lanecast_quantize(const struct lanecast_blocks *blocks,
                                  uint64_t first,
                                  size_t count,
                                  const void *src,
                                  lanecast_dtype from,
                                  void *codes,
                                  void *scales,
                                  const struct lanecast_options *options);

// The first of three steps that quantise a block in several runs, as when a tensor has one scale.
//
// `maxima` has a float for each of the run's scales, which starts as 0. Each is raised to the largest
// magnitude that its block has in `src`. A NaN counts as the largest of all.
lanecast_status lanecast_raise_block_maxima(const struct lanecast_blocks *blocks,
                                            uint64_t first,
                                            size_t count,
                                            const void *src,
                                            lanecast_dtype from,
                                            float *maxima,
                                            const struct lanecast_options *options);

// The second step: writes a scale for each of `count` maxima, which are of values of the type `from`.
lanecast_status lanecast_choose_scales(const struct lanecast_blocks *blocks,
                                       const float *maxima,
                                       size_t count,
                                       lanecast_dtype from,
                                       void *scales);

// The third step: writes the codes of `count` values under the given `scales`, wherever those come from.
lanecast_status lanecast_quantize_with_scales(const struct lanecast_blocks *blocks,
                                              uint64_t first,
                                              size_t count,
                                              const void *src,
                                              lanecast_dtype from,
                                              const void *scales,
                                              void *codes,
                                              const struct lanecast_options *options);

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

// Converts a matrix of `rows` and `columns`, and writes its transpose, which has `columns` rows.
//
// A stride counts the values from the start of one row to that of the next. With no gaps,
// `src_stride` is `columns` and `dst_stride` is `rows`. The gaps keep their bytes, but belong to their
// matrix: they must not overlap the other one, and no other thread may write to them meanwhile.
// `options` may be null for the defaults.
lanecast_status lanecast_convert_transposed(const void *src,
                                            lanecast_dtype from,
                                            size_t src_stride,
                                            void *dst,
                                            lanecast_dtype to,
                                            size_t dst_stride,
                                            size_t rows,
                                            size_t columns,
                                            const struct lanecast_options *options);

// Reverses the bytes of each of `count` elements of `width` bytes. Any width but 0 works.
//
// `src` and `dst` each have room for that many. They are equal, or else do not overlap. They may be
// null if `count` is 0.
lanecast_status lanecast_swap(const void *src, void *dst, size_t count, size_t width);

// Reverses the bytes of each field in `count` records. `widths` has the bytes of each of a record's
// `field_count` fields. Give a 1 for each byte of text or of padding.
//
// `src` and `dst` are as for `lanecast_swap`.
lanecast_status lanecast_swap_fields(const void *src,
                                     void *dst,
                                     size_t count,
                                     const size_t *widths,
                                     size_t field_count);

// The values in a block of this type, or 0 if it is unknown.
size_t lanecast_ggml_block_values(lanecast_ggml_type block_type);

// The bytes in a block of this type, or 0 if it is unknown.
size_t lanecast_ggml_block_bytes(lanecast_ggml_type block_type);

// Reads `count` values, which are whole blocks. Each is the float that ggml gives, converted to `to`.
//
// `src` and `dst` do not overlap. `options` may be null, and the byte order of its source is not used.
lanecast_status lanecast_ggml_dequantize(const void *src,
                                         lanecast_ggml_type from,
                                         void *dst,
                                         lanecast_dtype to,
                                         size_t count,
                                         const struct lanecast_options *options);

// Writes the blocks of `count` values, and searches for the scales with the least error.
//
// `importance` may be null. Otherwise it weighs the error in each of `columns`, and the values are whole
// rows of that length. Of `options`, which may be null, only the byte order of the source is used.
lanecast_status lanecast_ggml_quantize(const void *src,
                                       lanecast_dtype from,
                                       void *dst,
                                       lanecast_ggml_type to,
                                       size_t count,
                                       const float *importance,
                                       size_t columns,
                                       const struct lanecast_options *options);

// Writes `sample * scale + offset` for each of `count` samples.
//
// `from` is one of the types from `LANECAST_I8` to `LANECAST_U24`. `to` is `LANECAST_F32` or
// `LANECAST_F64`, and `scale`, `offset` and each step are rounded to that type, but 32-bit samples are
// computed as doubles and rounded once. `src` and `dst` do not overlap. Of `options`, which may be null,
// only the byte orders are used.
lanecast_status lanecast_decode_samples(const void *src,
                                        lanecast_dtype from,
                                        void *dst,
                                        lanecast_dtype to,
                                        size_t count,
                                        double scale,
                                        double offset,
                                        const struct lanecast_options *options);

// Writes the sample nearest to `(value - offset) / scale` for each of `count` values. It is clamped
// to the samples' range, and a NaN gives 0.
//
// The arguments are those of `lanecast_decode_samples`, with the floats as the source.
lanecast_status lanecast_encode_samples(const void *src,
                                        lanecast_dtype from,
                                        void *dst,
                                        lanecast_dtype to,
                                        size_t count,
                                        double scale,
                                        double offset,
                                        const struct lanecast_options *options);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LANECAST_H */
