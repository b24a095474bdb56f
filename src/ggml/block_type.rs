//! The table of types.

use core::fmt;
use core::str::FromStr;

use super::anatomy::{Anatomy, BitPlane, Head, Multipliers, Packed};
use crate::reference::small::widen;
use crate::types::error::{Error, ErrorKind};
use crate::types::layout::Small;

/// Something that is compiled for each type by itself. `TYPE` is an index into [`BlockType::ALL`].
pub(super) trait PerType {
    type Output;

    fn run<const TYPE: usize>(self) -> Self::Output;
}

/// Takes a row for each type: its variant, its name and number in ggml, and its anatomy.
macro_rules! block_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $number:literal $anatomy:expr;)*) => {
        /// One of ggml's types of block. It prints as ggml names it, and parses from that in any case.
        ///
        /// ```
        /// use lanecast::ggml::BlockType;
        ///
        /// let block_type: BlockType = "q4_k".parse()?;
        /// assert_eq!((block_type.values(), block_type.bytes(), block_type.number()), (256, 144, 12));
        /// assert_eq!(block_type.to_string(), "Q4_K");
        /// # Ok::<(), lanecast::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum BlockType {
            $($(#[$doc])* $variant,)*
        }

        const ROWS: &[(&str, u32, Anatomy)] = &[$(($name, $number, $anatomy)),*];

        impl BlockType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            #[inline(always)]
            pub(super) fn select<P: PerType>(self, job: P) -> P::Output {
                match self {
                    $(Self::$variant => job.run::<{ Self::$variant as usize }>(),)*
                }
            }
        }
    };
}

block_types! {
    /// 32 signed codes of 4 bits, with an f16 scale.
    Q4_0 "Q4_0" 2 Anatomy { bytes: 18, codes: packed(plane(2, 4, 16), None, 8), ..SHORT };
    /// 32 codes of 4 bits, with an f16 scale and an f16 offset.
    Q4_1 "Q4_1" 3 Anatomy { bytes: 20, codes: packed(plane(4, 4, 16), None, 0), offset: Some(2), ..SHORT };
    /// As `Q4_0`, with 5 bits.
    Q5_0 "Q5_0" 6 Anatomy { bytes: 22, codes: packed(plane(6, 4, 16), Some(plane(2, 1, 1)), 16), ..SHORT };
    /// As `Q4_1`, with 5 bits.
    Q5_1 "Q5_1" 7 Anatomy { bytes: 24, codes: packed(plane(8, 4, 16), Some(plane(4, 1, 1)), 0), offset: Some(2), ..SHORT };
    /// As `Q4_0`, with 8 bits.
    Q8_0 "Q8_0" 8 SHORT;
    /// 16 groups of 16 codes of 2 bits, each with a scale and an offset of 4 bits.
    Q2K "Q2_K" 10 Anatomy {
        bytes: 84, group: 16, codes: packed(plane(16, 2, 32), None, 0), head: Head::Half(80), offset: Some(82),
        multipliers: Some(Multipliers::Packed(packed(plane(0, 4, 16), None, 0))), ..LONG
    };
    /// 16 groups of 16 signed codes of 3 bits, each with a scale of 6 bits.
    Q3K "Q3_K" 11 Anatomy {
        bytes: 110, group: 16, codes: packed(plane(32, 2, 32), Some(plane(0, 1, 32)), 4), head: Head::Half(108), offset: None,
        multipliers: Some(Multipliers::Packed(packed(plane(96, 4, 8), Some(plane(104, 2, 4)), 32))), ..LONG
    };
    /// 8 groups of 32 codes of 4 bits, each with a scale and an offset of 6 bits.
    Q4K "Q4_K" 12 LONG;
    /// As `Q4K`, with codes of 5 bits.
    Q5K "Q5_K" 13 Anatomy { bytes: 176, codes: packed(plane(48, 4, 32), Some(plane(16, 1, 32)), 0), ..LONG };
    /// 16 groups of 16 signed codes of 6 bits, each with a scale of 8 bits.
    Q6K "Q6_K" 14 Anatomy {
        bytes: 210, group: 16, codes: packed(plane(0, 4, 64), Some(plane(128, 2, 32)), 32), head: Head::Half(208), offset: None,
        multipliers: Some(Multipliers::Packed(packed(plane(192, 8, 16), None, 128))), ..LONG
    };
    /// As `Q4_0`, with levels that lie closer together near zero.
    IQ4NL "IQ4_NL" 20 Anatomy { bytes: 18, codes: packed(plane(2, 4, 16), None, 0), table: Some(&UNEVEN), ..SHORT };
    /// 8 groups of 32 codes as in `IQ4NL`, each with a scale of 6 bits.
    IQ4XS "IQ4_XS" 23 Anatomy {
        bytes: 136, codes: packed(plane(8, 4, 16), None, 0), table: Some(&UNEVEN), offset: None,
        multipliers: Some(Multipliers::Packed(packed(plane(4, 4, 1), Some(plane(2, 2, 1)), 32))), ..LONG
    };
    /// 32 codes of FP4, with a power of two as their scale. It can only be read.
    MXFP4 "MXFP4" 39 Anatomy {
        bytes: 17, codes: packed(plane(1, 4, 16), None, 0), table: Some(&DOUBLED_FP4), head: Head::Bytes(&HALVED_E8M0), ..SHORT
    };
    /// 4 groups of 16 codes of FP4, each with an unsigned E4M3 as its scale. It can only be read.
    NVFP4 "NVFP4" 40 Anatomy {
        values: 64, bytes: 36, group: 16, codes: packed(plane(4, 4, 8), None, 0), table: Some(&DOUBLED_FP4),
        head: Head::Bytes(&HALVED_E4M3), ..SHORT
    };
}

/// Q8_0, from which the other short blocks differ in little.
const SHORT: Anatomy = Anatomy {
    values: 32,
    bytes: 34,
    group: 32,
    codes: packed(plane(2, 8, 32), None, 128),
    table: None,
    head: Head::Half(0),
    offset: None,
    multipliers: None,
};

/// Q4_K, likewise.
const LONG: Anatomy = Anatomy {
    values: 256,
    bytes: 144,
    codes: packed(plane(16, 4, 32), None, 0),
    offset: Some(2),
    multipliers: Some(Multipliers::SixBits(4)),
    ..SHORT
};

pub(super) const UNEVEN: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// ggml has no negative zero among them.
const DOUBLED_FP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// ggml takes 255 for a power too.
const HALVED_E8M0: [u32; 256] = {
    let (mut all, mut byte) = ([0; 256], 0);
    while byte < 256 {
        all[byte as usize] = if byte < 2 { 1 << (21 + byte) } else { (byte - 1) << 23 };
        byte += 1;
    }
    all
};

/// ggml ignores the sign. It takes 0x7F for zero, but 0xFF for 480.
const HALVED_E4M3: [u32; 256] = {
    let (mut all, mut byte) = ([0; 256], 0);
    while byte < 256 {
        let scale = match byte {
            0x7F => 0.0,
            0xFF => 480.0,
            _ => f32::from_bits(widen(byte as u8 & 0x7F, Small::E4M3.layout())),
        };
        all[byte] = (scale / 2.0).to_bits();
        byte += 1;
    }
    all
};

const fn plane(at: usize, bits: usize, run: usize) -> BitPlane {
    BitPlane { at, bits, run }
}

const fn packed(low: BitPlane, high: Option<BitPlane>, zero: u8) -> Packed {
    Packed { low, high, zero }
}

/// The anatomy of the type with this index.
pub(super) const fn anatomy_of(index: usize) -> Anatomy {
    ROWS[index].2
}

impl BlockType {
    /// The values in a block.
    pub const fn values(self) -> usize {
        self.anatomy().values
    }

    /// The bytes in a block.
    pub const fn bytes(self) -> usize {
        self.anatomy().bytes
    }

    /// Its number in ggml and in GGUF.
    pub const fn number(self) -> u32 {
        ROWS[self as usize].1
    }

    /// The type with this number, if it is one of these.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|block_type| block_type.number() == number)
    }

    /// The widths of the numbers that a block is made of. ggml holds each in the machine's byte order.
    #[cfg(feature = "checkpoint")]
    pub(crate) fn fields(self) -> impl Iterator<Item = usize> {
        let Anatomy { bytes, values, group, codes, head, offset, multipliers, .. } =
            *self.anatomy();
        // High bits that follow each other through their bytes are one integer.
        let integer = |packed: Packed, count: usize| {
            packed.high.filter(|high| high.run == 1).map(|high| (high.at, count * high.bits / 8))
        };
        let wide = [
            if let Head::Half(at) = head { Some((at, 2)) } else { None },
            offset.map(|at| (at, 2)),
            integer(codes, values),
            if let Some(Multipliers::Packed(packed)) = multipliers {
                integer(packed, values / group)
            } else {
                None
            },
        ];
        (0..bytes).filter_map(move |byte| {
            match wide.into_iter().flatten().find(|&(at, width)| (at..at + width).contains(&byte)) {
                Some((at, width)) => (at == byte).then_some(width),
                None => Some(1),
            }
        })
    }

    pub(super) const fn anatomy(self) -> &'static Anatomy {
        &ROWS[self as usize].2
    }
}

impl fmt::Display for BlockType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(ROWS[*self as usize].0)
    }
}

impl FromStr for BlockType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let index = ROWS.iter().position(|row| row.0.eq_ignore_ascii_case(name));
        index.map(|index| Self::ALL[index]).ok_or(Error::new(ErrorKind::UnknownBlockType))
    }
}
