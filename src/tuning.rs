//! The sizes at which a CPU is better served by other loops. No result depends on them.
//!
//! Sizes are bytes read plus bytes written. docs/performance.md has the measurements.
#![cfg_attr(not(feature = "__tuning"), allow(unreachable_pub))]
#![cfg_attr(not(hand_written), allow(dead_code))]

use core::ops::Range;

/// Whether results are written past the caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stores {
    BySize,
    /// For in-place work and fresh pages, whose lines are in the cache when they are written.
    Cached,
    Streaming,
}

/// The choices for one kind of CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Where a kernel that only moves data is faster on lighter vectors.
    pub lighter: [Range<usize>; 2],
    /// From here on the data is taken to lie beyond the L2 cache.
    pub far_from: usize,
    /// From here on results are written past the caches.
    pub streaming_from: usize,
    /// Whether that pays for a conversion that mostly writes.
    pub streams_widenings: bool,
}

impl Tuning {
    pub(crate) const DEFAULT: Self = Self {
        lighter: [0..0, 0..0],
        far_from: 2 << 20,
        streaming_from: 48 << 20,
        streams_widenings: true,
    };
    /// 512-bit vectors lower the clock, which sets the pace of a short call and of the L2 and L3
    /// caches. The very shortest slices are better off with masks.
    const SKYLAKE: Self =
        Self { lighter: [96..384, 64 << 10..16 << 20], streams_widenings: false, ..Self::DEFAULT };
    /// Every row.
    #[cfg_attr(not(feature = "__tuning"), allow(dead_code))]
    pub const ALL: &[Self] = &[Self::DEFAULT, Self::SKYLAKE];

    #[cfg(all(hand_written, feature = "std"))]
    pub(crate) fn detect(best: &str) -> Self {
        if best == "avx512" { Self::SKYLAKE } else { Self::DEFAULT }
    }

    #[inline(always)]
    pub(crate) fn prefers_lighter(&self, bytes: usize) -> bool {
        self.lighter[0].contains(&bytes) || self.lighter[1].contains(&bytes)
    }

    /// Settles `Stores::BySize`.
    #[inline(always)]
    pub(crate) fn stores(&self, stores: Stores, read: usize, written: usize) -> Stores {
        let pays =
            read + written >= self.streaming_from && (self.streams_widenings || written <= read);
        match stores {
            Stores::BySize if pays => Stores::Streaming,
            Stores::BySize => Stores::Cached,
            Stores::Cached | Stores::Streaming => stores,
        }
    }
}
