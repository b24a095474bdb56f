//! What suits each CPU, apart from which instructions it has. No result depends on it.
//!
//! Sizes are bytes read plus bytes written. These measurements led to the choices:
//!
//! - Four regions with prefetching gain a quarter to a half at 512 MB on Skylake, and a third on Zen 3. Within
//!   Zen 3's L3 cache they lose up to a third, and on Zen 4 a fifth.
//! - On Skylake, streaming gains 10% at 512 MB, but loses 28% at 6 MiB, and a fifth to a wider type. On Zen it
//!   gains half at 24 MiB. A swap in place and a new `Vec` never stream, since their lines are in the cache already.
//! - On Skylake, 512-bit vectors lose up to 30% in L2. On Zen they are slower from memory.
//! - From 64 to 320 KiB, Zen 5's bf16 instruction is a fifth slower than rounding with integers.
#![cfg_attr(not(feature = "__tuning"), allow(unreachable_pub))]
#![cfg_attr(not(all(x86_simd, feature = "std")), allow(dead_code))]

use core::fmt;
use core::ops::Range;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// What a CPU says about itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuModel {
    /// The vendor's name, such as `GenuineIntel`.
    pub vendor: [u8; 12],
    /// The family's number, as `lscpu` shows it.
    pub family: u32,
    /// The model's number, as `lscpu` shows it.
    pub model: u32,
    /// Bytes in one core's L2 cache. A virtual machine may hide it.
    pub l2: Option<usize>,
    /// Bytes in the L3 cache that one core can reach.
    pub l3: Option<usize>,
}

/// The choices for one CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// The row of the table.
    pub name: &'static str,
    /// Where a kernel that only moves data is faster on lighter vectors, in ascending order.
    pub lighter: [Range<usize>; 2],
    /// From here on memory sets the pace of f32 to bf16 too, and lighter vectors suit it better.
    pub all_lighter_from: usize,
    /// Where f32 to bf16 is faster without its instruction, which would outrun the L2 cache.
    pub bf16_by_integers: Range<usize>,
    /// Whether a widening of cached data fetches the lines that it is about to write.
    pub prefetches_widenings: bool,
    /// Whether a narrowing of cached f32s aligns its loads, of which it has more, and not its stores.
    pub aligns_narrowed_sources: bool,
    /// From here on the walk is far: it takes turns between regions, and prefetches.
    pub far_from: usize,
    /// How many regions, which keeps more cache misses in flight.
    pub regions: usize,
    /// How many runs ahead to prefetch, or 0.
    pub prefetch_runs: usize,
    /// From here on a far walk writes past the caches.
    pub streaming_from: usize,
    /// Whether that pays for a conversion that mostly writes.
    pub streams_widenings: bool,
}

impl Tuning {
    /// The tuning for a CPU of which nothing is known.
    pub(crate) const DEFAULT: Self = Self {
        name: "default",
        lighter: [0..0, 0..0],
        all_lighter_from: usize::MAX,
        bf16_by_integers: 0..0,
        prefetches_widenings: true,
        aligns_narrowed_sources: false,
        far_from: 2 * MIB,
        regions: 4,
        prefetch_runs: 2,
        streaming_from: 48 * MIB,
        streams_widenings: true,
    };

    /// The table. Cache sizes are clamped, since a virtual machine may make them up.
    pub fn of(CpuModel { vendor, family, model, l2, l3 }: CpuModel) -> Self {
        match (&vendor, family, model) {
            // Skylake, Cascade Lake and Cooper Lake. 512-bit vectors lower their clock, which sets
            // the pace of a short call and of the L2 and L3 caches. The very shortest slices are
            // better off with masks.
            (b"GenuineIntel", 6, 85) => Self {
                name: "skylake",
                lighter: [96..384, 64 * KIB..16 * MIB],
                streams_widenings: false,
                ..Self::DEFAULT
            },
            (b"AuthenticAMD", 25, 0x10..=0x1F | 0x60..=0xAF) => Self::zen4(l3),
            // The far walk pays from memory, but only costs time in the L3 cache.
            (b"AuthenticAMD", 25, _) => {
                Self { name: "zen3", regions: 4, prefetch_runs: 2, ..Self::zen4(l3) }
            }
            (b"AuthenticAMD", 26, _) => {
                let zen4 = Self::zen4(l3);
                Self {
                    name: "zen5",
                    all_lighter_from: 4 * zen4.all_lighter_from,
                    bf16_by_integers: 64 * KIB..320 * KIB,
                    aligns_narrowed_sources: true,
                    prefetch_runs: 16,
                    ..zen4
                }
            }
            // Skylake's proportions.
            _ => Self {
                far_from: 2 * l2.unwrap_or(MIB).clamp(512 * KIB, 2 * MIB),
                streaming_from: l3.unwrap_or(32 * MIB).clamp(8 * MIB, 32 * MIB) / 2 * 3,
                ..Self::DEFAULT
            },
        }
    }

    /// Zen 4's own prefetchers do best, on one region. Streaming pays once the data crowds the L3 cache.
    fn zen4(l3: Option<usize>) -> Self {
        let beyond_l3 = l3.unwrap_or(32 * MIB).clamp(8 * MIB, 96 * MIB) / 4 * 3;
        Self {
            name: "zen4",
            all_lighter_from: beyond_l3,
            prefetches_widenings: false,
            far_from: beyond_l3,
            regions: 1,
            prefetch_runs: 0,
            streaming_from: beyond_l3,
            ..Self::DEFAULT
        }
    }

    /// Whether a kernel with a short step should use 256-bit vectors for this many bytes.
    #[inline(always)]
    pub(crate) fn prefers_lighter(&self, bytes: usize, only_moves: bool) -> bool {
        let [short, long] = &self.lighter;
        bytes >= self.all_lighter_from
            || only_moves && bytes < long.end && (short.contains(&bytes) || bytes >= long.start)
    }

    /// For the parts of a job of so many `bytes`, which go as the whole job should. Its `threads` have
    /// an L2 cache each, but share the L3 cache.
    #[cfg(feature = "rayon")]
    pub(crate) fn for_parts(&self, bytes: usize, threads: usize) -> Self {
        let (share, streams) = (bytes / threads, bytes >= self.streaming_from);
        let from = |applies: bool| if applies { 0 } else { usize::MAX };
        let within = |sizes: &Range<usize>| from(sizes.contains(&share))..usize::MAX;
        Self {
            lighter: [0..0, within(&self.lighter[1])],
            all_lighter_from: from(bytes >= self.all_lighter_from),
            bf16_by_integers: within(&self.bf16_by_integers),
            far_from: from(streams || share >= self.far_from),
            streaming_from: from(streams),
            ..self.clone()
        }
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [far, streaming] =
            [self.far_from, self.streaming_from].map(|bytes| bytes as f64 / MIB as f64);
        write!(
            f,
            "{} (far walk from {far:.2} MiB moved, streaming from {streaming:.2} MiB)",
            self.name
        )
    }
}
