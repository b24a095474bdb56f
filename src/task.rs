//! What the typed API tells a backend: the types, and the settings of one call.

use crate::format::Dtype;
use crate::options::Options;
use crate::view::Sink;

/// The settings of one call. They fit a register.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) options: Options,
    /// The source is in the byte order opposite to the CPU's.
    pub(crate) swap_input: bool,
    /// So is the destination.
    pub(crate) swap_output: bool,
    #[cfg_attr(not(any(hand_written, feature = "rayon")), expect(dead_code))]
    pub(crate) stores: Stores,
}

impl Task {
    #[inline(always)]
    pub(crate) const fn new(options: Options) -> Self {
        Self { options, swap_input: false, swap_output: false, stores: Stores::BySize }
    }

    #[inline(always)]
    pub(crate) const fn swaps(self) -> bool {
        self.swap_input | self.swap_output
    }
}

/// Whether results are written past the caches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stores {
    BySize,
    /// For in-place work and fresh pages, whose lines are in the cache when they are written.
    Cached,
    #[cfg(any(hand_written, feature = "rayon"))]
    Streaming,
}

#[cfg(any(hand_written, feature = "rayon"))]
impl Stores {
    /// Bytes read plus bytes written from which streaming pays: see docs/performance.md.
    const STREAMING_FROM: usize = 48 << 20;

    #[inline]
    pub(crate) fn resolve(self, bytes_moved: usize) -> Self {
        match self {
            Self::BySize if bytes_moved >= Self::STREAMING_FROM => Self::Streaming,
            Self::BySize => Self::Cached,
            chosen => chosen,
        }
    }
}

/// An unsigned integer that stands for any element of its size, at any alignment.
pub(crate) trait Word: Copy {
    fn swapped_if(self, swap: bool) -> Self;
    /// Writes `change` of each whole element of `src` to `dst`, which holds `T`s.
    fn map<T: Word>(src: &[u8], dst: &mut [Sink], change: impl FnMut(Self) -> T);
    fn slots(dst: &mut [Sink]) -> impl Iterator<Item = impl FnOnce(Self)>;
    fn swap_each(data: &mut [u8]);
}

macro_rules! words {
    ($($word:ident)*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn swapped_if(self, swap: bool) -> Self {
                if swap { self.swap_bytes() } else { self }
            }

            #[inline(always)]
            fn map<T: Word>(src: &[u8], dst: &mut [Sink], mut change: impl FnMut(Self) -> T) {
                for (bytes, write) in src.as_chunks().0.iter().zip(T::slots(dst)) {
                    write(change(Self::from_ne_bytes(*bytes)));
                }
            }

            #[inline(always)]
            fn slots(dst: &mut [Sink]) -> impl Iterator<Item = impl FnOnce(Self)> {
                let slots = dst.as_chunks_mut().0.iter_mut();
                slots.map(|slot| |word: Self| Sink::write(slot, word.to_ne_bytes()))
            }

            #[inline(always)]
            fn swap_each(data: &mut [u8]) {
                for bytes in data.as_chunks_mut().0 {
                    *bytes = Self::from_ne_bytes(*bytes).swap_bytes().to_ne_bytes();
                }
            }
        }
    )*};
}
words!(u16 u32 u64 u128);

/// A [`Dtype`] at compile time.
pub(crate) trait Encoding {
    const DTYPE: Dtype;
    type Word: Word + Into<u64>;

    fn truncate(bits: u64) -> Self::Word;
}

macro_rules! encodings {
    ($($name:ident $dtype:ident $word:ident,)*) => {$(
        pub(crate) enum $name {}

        impl Encoding for $name {
            const DTYPE: Dtype = Dtype::$dtype;
            type Word = $word;

            #[inline(always)]
            fn truncate(bits: u64) -> $word {
                bits as $word
            }
        }
    )*};
}
encodings! {
    Double F64 u64,
    Single F32 u32,
    Half F16 u16,
    Brain Bf16 u16,
}

/// Writes `change` of each element's bits to `dst`, both in the task's byte orders.
#[inline(always)]
pub(crate) fn map_bits<S: Encoding, D: Encoding>(
    src: &[u8],
    dst: &mut [Sink],
    task: Task,
    mut change: impl FnMut(u64) -> u64,
) {
    S::Word::map(
        src,
        dst,
        #[inline(always)]
        |word| {
            let bits = change(word.swapped_if(task.swap_input).into());
            D::truncate(bits).swapped_if(task.swap_output)
        },
    );
}
