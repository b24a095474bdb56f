//! Embeddings at `malloc`'s alignment, beside the limit: a bare loop of intrinsics, which is called
//! directly, takes only whole vectors, and loses subnormals where its instruction does.

use bytemuck::Pod;
use lanecast::{Bf16, F16, Float};

use super::{Case, Data, weights_of};

/// Takes the source, the destination and a count of values that 32 divides.
type BareLoop = unsafe fn(*const u8, *mut u8, usize);

#[cfg(target_arch = "x86_64")]
mod bare {
    use std::arch::x86_64::*;

    use super::BareLoop;

    /// Each step turns one `$from` into one `$to`, which hold `$values` each.
    macro_rules! bare_loop {
        ($features:literal, $values:literal, |$x:ident: $from:ty| -> $to:ty $step:block) => {{
            #[inline(never)]
            #[target_feature(enable = $features)]
            unsafe fn run(src: *const u8, dst: *mut u8, count: usize) {
                for index in 0..count / $values {
                    // SAFETY: the caller has that many values on each side.
                    unsafe {
                        let $x = src.cast::<$from>().add(index).read_unaligned();
                        dst.cast::<$to>().add(index).write_unaligned($step);
                    }
                }
            }
            run as BareLoop
        }};
    }

    /// To f16, to bf16, from f16 and from bf16, if this CPU has AVX-512 with bf16, or else AVX2.
    pub(super) fn loops() -> Option<[BareLoop; 4]> {
        if is_x86_feature_detected!("avx512bf16") {
            return Some([
                bare_loop!("avx512f", 32, |x: [__m512; 2]| -> __m512i {
                    let [a, b] = [_mm512_cvtps_ph::<0>(x[0]), _mm512_cvtps_ph::<0>(x[1])];
                    _mm512_inserti64x4::<1>(_mm512_castsi256_si512(a), b)
                }),
                bare_loop!("avx512f,avx512bf16", 32, |x: [__m512; 2]| -> __m512bh {
                    _mm512_cvtne2ps_pbh(x[1], x[0])
                }),
                bare_loop!("avx512f", 16, |x: __m256i| -> __m512 { _mm512_cvtph_ps(x) }),
                bare_loop!("avx512f", 16, |x: __m256i| -> __m512i {
                    _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(x))
                }),
            ]);
        }
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")).then_some([
            bare_loop!("avx2,f16c", 8, |x: __m256| -> __m128i { _mm256_cvtps_ph::<0>(x) }),
            bare_loop!("avx2", 16, |x: [__m256i; 2]| -> __m256i {
                let round = |x| {
                    let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(x), _mm256_set1_epi32(1));
                    _mm256_srli_epi32::<16>(_mm256_add_epi32(
                        _mm256_add_epi32(x, odd),
                        _mm256_set1_epi32(0x7FFF),
                    ))
                };
                _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(
                    round(x[0]),
                    round(x[1]),
                ))
            }),
            bare_loop!("avx2,f16c", 8, |x: __m128i| -> __m256 { _mm256_cvtph_ps(x) }),
            bare_loop!("avx2", 8, |x: __m128i| -> __m256i {
                _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(x))
            }),
        ])
    }
}

fn case<S: Float + Pod, D: Float + Pod>(
    operation: &'static str,
    values: usize,
    bare: Option<BareLoop>,
) -> Case {
    let mut case = Case::new::<S, D>(operation, values, Data::Malloc, weights_of::<S>);
    case.add("lanecast", |src: &mut [S], dst: &mut [D]| lanecast::convert(src, dst).unwrap());
    if let Some(bare) = bare {
        // SAFETY: the CPU has the loop's features, and both slices have that many values.
        case.add("a bare loop", move |src: &mut [S], dst: &mut [D]| unsafe {
            bare(src.as_ptr().cast(), dst.as_mut_ptr().cast(), src.len())
        });
    }
    case
}

pub(super) fn all() -> impl Iterator<Item = Case> {
    #[cfg(target_arch = "x86_64")]
    let loops = bare::loops();
    #[cfg(not(target_arch = "x86_64"))]
    let loops: Option<[BareLoop; 4]> = None;
    let bare = move |index: usize| loops.map(|loops| loops[index]);
    [128, 384, 768, 1536].into_iter().flat_map(move |values| {
        [
            case::<f32, F16>("short, f32 to f16", values, bare(0)),
            case::<f32, Bf16>("short, f32 to bf16", values, bare(1)),
            case::<F16, f32>("short, f16 to f32", values, bare(2)),
            case::<Bf16, f32>("short, bf16 to f32", values, bare(3)),
        ]
    })
}
