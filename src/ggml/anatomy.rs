//! Where the parts of a block lie. The readers and the writer all go by these descriptions.
//!
//! A block is cut into *groups*. A value is its code's level, times its group's scale, plus its group's
//! offset. The functions here are inlined where the description is a constant.

/// The most values in a block, and the most multipliers.
pub(super) const MOST_VALUES: usize = 256;
pub(super) const MOST_MULTIPLIERS: usize = 32;
/// The bytes that are moved at a time.
const WORD: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Anatomy {
    pub(super) values: usize,
    pub(super) bytes: usize,
    /// The values in a group.
    pub(super) group: usize,
    pub(super) codes: Packed,
    /// Without a table, a code's level is the integer that it stands for.
    pub(super) table: Option<&'static [i8; 16]>,
    pub(super) head: Head,
    /// The place of an f16. It is the offset, or else the negated unit of the offsets' multipliers.
    pub(super) offset: Option<usize>,
    pub(super) multipliers: Option<Multipliers>,
}

/// What the scales are made from.
#[derive(Clone, Copy)]
pub(super) enum Head {
    /// An f16 at this place.
    Half(usize),
    /// The block starts with a byte for each group, which picks the bits of an f32.
    Bytes(&'static [u32; 256]),
}

/// Small integers that multiply the head: one for each group's scale, and then one for each offset.
#[derive(Clone, Copy)]
pub(super) enum Multipliers {
    Packed(Packed),
    /// Sixteen of six bits, in twelve bytes at this place.
    SixBits(usize),
}

/// Integers whose low bits and high bits may lie apart.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub(super) low: BitPlane,
    pub(super) high: Option<BitPlane>,
    /// What stands for zero. Integers of eight bits are stored signed, which flips their top bit.
    pub(super) zero: u8,
}

/// Some `bits` of each integer. A `run` of integers lies in as many bytes. The next runs take the higher
/// bits of the same bytes, until those are full.
#[derive(Clone, Copy)]
pub(super) struct BitPlane {
    pub(super) at: usize,
    pub(super) bits: usize,
    pub(super) run: usize,
}

impl BitPlane {
    /// The byte and the lowest bit of the integer with this `index`.
    #[inline(always)]
    pub(super) const fn place(self, index: usize) -> (usize, usize) {
        let (run, runs_in_a_byte) = (index / self.run, 8 / self.bits);
        (
            self.at + run / runs_in_a_byte * self.run + index % self.run,
            run % runs_in_a_byte * self.bits,
        )
    }

    #[inline(always)]
    pub(super) const fn mask(self) -> u8 {
        u8::MAX >> (8 - self.bits)
    }

    /// Puts its bits into the `integers`, from the bit `lowest` up.
    #[inline(always)]
    fn read(self, block: &[u8], integers: &mut [u8], lowest: usize) {
        let len = self.run.min(WORD);
        for (index, integers) in integers.chunks_exact_mut(len).enumerate() {
            let (at, shift) = self.place(index * len);
            self.move_bits(&block[at..at + len], integers, [shift, lowest]);
        }
    }

    #[inline(always)]
    fn write(self, block: &mut [u8], integers: &[u8], lowest: usize) {
        if self.bits == 1 && self.run == 1 {
            for (byte, &word) in block[self.at..].iter_mut().zip(integers.as_chunks().0) {
                // The product has each byte's bit in its top byte.
                let bits = u64::from_le_bytes(word) >> lowest & u64::from_le_bytes([1; WORD]);
                *byte = (bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
            }
            return;
        }
        let len = self.run.min(WORD);
        for (index, integers) in integers.chunks_exact(len).enumerate() {
            let (at, shift) = self.place(index * len);
            self.move_bits(integers, &mut block[at..at + len], [lowest, shift]);
        }
    }

    /// Sets its bits of each of a word of bytes in another, where they start at another bit.
    #[inline(always)]
    fn move_bits(self, src: &[u8], dst: &mut [u8], [from, to]: [usize; 2]) {
        let mut words = [[0; WORD]; 2];
        words[0][..src.len()].copy_from_slice(src);
        words[1][..dst.len()].copy_from_slice(dst);
        let [source, target, mask] =
            [words[0], words[1], [self.mask(); WORD]].map(u64::from_le_bytes);
        dst.copy_from_slice(&(target | (source >> from & mask) << to).to_le_bytes()[..dst.len()]);
    }
}

impl Packed {
    #[inline(always)]
    pub(super) const fn flip(self) -> u8 {
        if self.low.bits == 8 { 0x80 } else { 0 }
    }

    /// The least and the greatest integer.
    pub(super) const fn range(self) -> [f32; 2] {
        let bits = self.low.bits + if let Some(high) = self.high { high.bits } else { 0 };
        [-(self.zero as f32), ((1 << bits) - 1 - self.zero as i32) as f32]
    }

    /// Each comes with `zero` added. The `integers` must be zeros.
    #[inline(always)]
    pub(super) fn read(self, block: &[u8], integers: &mut [u8]) {
        self.low.read(block, integers, 0);
        if let Some(high) = self.high {
            high.read(block, integers, self.low.bits);
        }
        for integer in integers {
            *integer ^= self.flip();
        }
    }

    /// The inverse of `read`. Their bits in the `block` must be zeros.
    #[inline(always)]
    pub(super) fn write(self, block: &mut [u8], integers: &[u8]) {
        self.low.write(block, integers, 0);
        for byte in &mut block[self.low.at..][..if self.flip() == 0 { 0 } else { integers.len() }] {
            *byte ^= self.flip();
        }
        if let Some(high) = self.high {
            high.write(block, integers, self.low.bits);
        }
    }
}

const EACH: u32 = 0x0101_0101;

impl Multipliers {
    pub(super) const fn range(self) -> [f32; 2] {
        match self {
            Self::Packed(packed) => packed.range(),
            Self::SixBits(_) => [0.0, 63.0],
        }
    }

    /// As [`Packed::read`]. Of `SixBits`, the first four scales and offsets have a byte each. The others
    /// share the last four bytes, and have their top bits in the spare ones.
    #[inline(always)]
    pub(super) fn read(self, block: &[u8], integers: &mut [u8]) {
        match self {
            Self::Packed(packed) => packed.read(block, integers),
            Self::SixBits(at) => {
                let (stored, integers) =
                    (block[at..at + 12].as_chunks().0, integers.as_chunks_mut().0);
                for side in 0..2 {
                    let (own, shared) =
                        (u32::from_le_bytes(stored[side]), u32::from_le_bytes(stored[2]));
                    integers[2 * side] = (own & (63 * EACH)).to_le_bytes();
                    integers[2 * side + 1] =
                        (shared >> (4 * side) & (15 * EACH) | own >> 2 & (48 * EACH)).to_le_bytes();
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn write(self, block: &mut [u8], integers: &[u8]) {
        match self {
            Self::Packed(packed) => packed.write(block, integers),
            Self::SixBits(at) => {
                for (side, index) in (0..8).map(|index| (index / 4, index % 4)) {
                    let [first, later] = [0, 4].map(|start| integers[8 * side + start + index]);
                    block[at + 4 * side + index] = first | later >> 4 << 6;
                    block[at + 8 + index] |= (later & 15) << (4 * side);
                }
            }
        }
    }
}

impl Anatomy {
    #[inline(always)]
    pub(super) const fn groups(&self) -> usize {
        self.values >> self.group.trailing_zeros()
    }

    #[inline(always)]
    pub(super) const fn multiplier_count(&self) -> usize {
        if self.offset.is_some() { 2 * self.groups() } else { self.groups() }
    }

    /// Codes of eight bits would gain next to nothing from a search.
    #[inline(always)]
    pub(super) const fn is_searched(&self) -> bool {
        self.codes.low.bits < 8
    }

    /// The lowest and the highest level that is written. Some of ggml's kernels cannot negate −128.
    #[inline(always)]
    pub(super) const fn level_range(&self) -> [f32; 2] {
        match self.table {
            Some(table) => [table[0] as f32, table[15] as f32],
            None if self.is_searched() => self.codes.range(),
            None => [-127.0, 127.0],
        }
    }

    #[inline(always)]
    pub(super) fn greatest_scale(&self) -> f32 {
        let [least, greatest] = self.multipliers.map_or([0.0, 1.0], Multipliers::range);
        65504.0 * greatest.max(-least)
    }

    /// The least and the greatest value that can be written, whatever else its block holds.
    pub(super) fn reach(&self) -> [f32; 2] {
        let (scale, [lowest, highest]) = (self.greatest_scale(), self.level_range());
        if self.offset.is_some() {
            [-scale, scale * (highest - 1.0)]
        } else {
            [scale * lowest, -scale * lowest]
        }
    }
}

#[inline(always)]
pub(super) fn half_at(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(*block[at..].first_chunk().unwrap_or(&[0; 2]))
}
