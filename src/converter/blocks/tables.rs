//! Which tiles a kernel can read in one pass, and which tables of results are there already.

use core::ops::Range;

use super::Engine;
use super::scales::{Extremes, Loaded, SAFE};
use crate::dispatch::blocks::{look_up, make_results};
use crate::kernel::blocks::loops::any_special;
use crate::kernel::blocks::results::{Factors, Reading, Results};
use crate::types::block_encoding::{Meaning, Numbers, Quantized};
use crate::types::dtype::{Dtype, Endian};
use crate::types::layout::Small;
use crate::types::options::Rounding;
use crate::types::report::Report;
use crate::types::tile::{BLOCKS, Granules, IDENTITY, Tile};
use crate::types::view::Sink;
#[cfg(hand_written)]
use crate::{Backend, Overflow, dispatch::blocks::multiply, kernel::driver::slices::Streaming};
use crate::{Bf16, F16};

/// The magnitudes that codes may stand for, so that safe scales are safe. Only a table can have others.
pub(super) const TAME: [u32; 2] = [(127 - 20) << 23, (127 + 20) << 23];

/// What the tables stand for.
#[derive(PartialEq)]
enum Made {
    /// The loaded scales with these indices, in their order.
    ForScales(Range<usize>),
    /// Each scale of one byte with these bits, which are the table's index. All tiles share those.
    ForBytes(Range<usize>),
}

pub(super) struct Tables<'a> {
    engine: &'a Engine<'a>,
    stored: Quantized<'a>,
    values: &'a [u32; 16],
    biases: [u16; 16],
    reading: Reading,
    /// The type of the codes, if they are 8-bit floats.
    small: Option<Small>,
    /// Under such scales no result overflows or becomes zero, so the options do not matter.
    /// `None` if the results have no tables.
    ordinary: Option<[u32; 2]>,
    /// The codes are exact as bf16, and the kernel that multiplies them does what the call asks.
    can_multiply: bool,
    results: &'a mut Results,
    made: Made,
    counts: bool,
    /// Losses are counted, and some entry was rounded.
    has_inexact: bool,
    #[cfg(hand_written)]
    streaming: Option<Streaming>,
}

impl<'a> Tables<'a> {
    /// `None` if no tile of such a call can use them.
    #[cfg_attr(not(hand_written), expect(unused_variables))]
    pub(super) fn new(
        engine: &'a Engine<'a>,
        values: &'a [u32; 16],
        stored: Quantized<'a>,
        counts: bool,
        moved: usize,
        results: &'a mut Results,
    ) -> Option<Self> {
        let (code, to, extremes) = (&engine.encoding.code, engine.plain, Extremes::of(values));
        let is_nearest = engine.converter.options.rounding == Rounding::NearestEven;
        if engine.is_scalar()
            || !is_nearest
            || to.endian() != Endian::NATIVE
            || !matches!(to.dtype(), Dtype::Bf16 | Dtype::F16 | Dtype::F32)
            || !extremes.lie_within(TAME)
        {
            return None;
        }
        let (reading, small) = match code.meaning() {
            _ if code.values_in_a_byte() == 2 => (Reading::Nibbles(code.nibble_shifts()), None),
            Meaning::Numbers(Numbers::Float(small)) => (
                Reading::Floats(Dtype::Bf16.layout().fraction_bits - small.layout().fraction_bits),
                Some(small),
            ),
            Meaning::Numbers(Numbers::Integer(_)) | Meaning::Table(_) => return None,
        };
        let biases = core::array::from_fn(|entry| match reading {
            Reading::Nibbles(_) => 0,
            Reading::Floats(shift) => ((entry as u16) << shift).wrapping_neg(),
        });
        let ordinary = if to.dtype() == Dtype::F16 && small.is_none() {
            let [least, greatest] =
                [extremes.least.min(TAME[1]), extremes.greatest.max(TAME[0])].map(f32::from_bits);
            let greatest = if stored.zeros.is_some() { u8::MAX.into() } else { greatest };
            Some(
                [F16::MIN_POSITIVE_SUBNORMAL.to_f32() / least, F16::MAX.to_f32() / greatest]
                    .map(f32::to_bits),
            )
        } else {
            (to.dtype() == Dtype::Bf16).then_some(SAFE)
        };
        #[cfg(hand_written)]
        let can_multiply = engine.backend != Backend::PORTABLE
            && values.iter().all(|&bits| bits as u16 == 0)
            && (!counts || to.dtype() == Dtype::F32)
            && (engine.converter.options.overflow == Overflow::Ieee || to.dtype() != Dtype::F16);
        #[cfg(not(hand_written))]
        let can_multiply = false;
        if ordinary.is_none() && !can_multiply {
            return None;
        }
        Some(Self {
            engine,
            stored,
            values,
            biases,
            reading,
            small,
            ordinary,
            can_multiply,
            results,
            made: Made::ForScales(0..0),
            counts,
            has_inexact: false,
            #[cfg(hand_written)]
            streaming: (moved >= engine.converter.backend_and_tuning().1.streaming_from)
                .then(|| Streaming),
        })
    }

    /// Returns how many of the tile's values it has written.
    pub(super) fn read(
        &mut self,
        tile: &Tile<'_>,
        loaded: &mut Loaded,
        (codes, dst): (&[u8], &mut [Sink]),
        report: &mut Report,
    ) -> usize {
        let (engine, mut bytes) = (self.engine, [0; BLOCKS]);
        let has_special = |small| {
            engine.backend.vectorised(
                #[inline(always)]
                || any_special(codes, small),
            )
        };
        if tile.granules.shift < 4 || self.small.is_some_and(has_special) {
            return 0;
        }
        let Quantized { scales, zeros, .. } = self.stored;
        let has_tables = self.ordinary.is_some();
        let by_bytes =
            engine.encoding.scale.size() == 1 && zeros.is_none() && tile.granules.are_blocks();
        // A table of its own does not pay for a block of 16.
        let pays = tile.granules.shift > 4 || !self.can_multiply;
        let granules = if has_tables
            && by_bytes
            && self.make_for_bytes(&scales[tile.scales.clone()], loaded)
        {
            bytes[..tile.scales.len()].copy_from_slice(&scales[tile.scales.clone()]);
            Granules { blocks: &bytes, ..tile.granules }
        } else if has_tables && pays && self.make_for_scales(tile, loaded) {
            tile.granules
        } else {
            #[cfg(hand_written)]
            if self.can_multiply {
                return self.multiply(tile, loaded, (codes, dst));
            }
            return 0;
        };
        let (done, inexact) = look_up(
            engine.backend,
            self.reading,
            self.results,
            granules,
            (codes, dst),
            self.has_inexact,
            #[cfg(hand_written)]
            self.streaming.as_ref(),
        );
        report.inexact += inexact as usize;
        done * engine.encoding.code.values_in_a_byte()
    }

    #[cfg(hand_written)]
    fn multiply(
        &self,
        tile: &Tile<'_>,
        loaded: &mut Loaded,
        slices: (&[u8], &mut [Sink]),
    ) -> usize {
        let engine = self.engine;
        engine.load(tile, self.stored, loaded);
        let multiply = match engine.plain.dtype() {
            _ if !loaded.extremes.lie_within(SAFE) => return 0,
            Dtype::Bf16 => multiply::<Bf16>,
            Dtype::F16 => multiply::<F16>,
            _ => multiply::<f32>,
        };
        let Loaded { scales, offsets, .. } = loaded;
        let factors = Factors { values: self.values, biases: &self.biases, offsets, scales };
        multiply(
            engine.backend,
            self.reading,
            factors,
            tile.granules,
            slices,
            self.streaming.as_ref(),
        ) * engine.encoding.code.values_in_a_byte()
    }

    fn make_for_scales(&mut self, tile: &Tile<'_>, loaded: &mut Loaded) -> bool {
        let wanted = Made::ForScales(tile.scales.clone());
        self.made == wanted || {
            self.engine.load(tile, self.stored, loaded);
            self.make(wanted, 0..tile.scales.len(), loaded)
        }
    }

    fn make_for_bytes(&mut self, scales: &[u8], loaded: &mut Loaded) -> bool {
        let (least, greatest) = self.engine.backend.vectorised(
            #[inline(always)]
            || {
                scales.iter().fold((u8::MAX, 0), |(least, greatest), &bits| {
                    (bits.min(least), bits.max(greatest))
                })
            },
        );
        let mut wanted = usize::from(least)..usize::from(greatest) + 1;
        if let Made::ForBytes(made) = &self.made {
            wanted = wanted.start.min(made.start)..wanted.end.max(made.end);
        }
        self.made == Made::ForBytes(wanted.clone()) || {
            let scales = &mut loaded.scales[wanted.clone()];
            self.engine.widen(&IDENTITY[wanted.clone()], scales);
            (loaded.indices, loaded.extremes) = (0..0, self.engine.extremes(scales));
            self.make(Made::ForBytes(wanted.clone()), wanted, loaded)
        }
    }

    /// Fails if the loaded scales are not ordinary.
    fn make(&mut self, made: Made, tables: Range<usize>, loaded: &Loaded) -> bool {
        let Loaded { scales, offsets, extremes, .. } = loaded;
        // A zero has no exponent to add to.
        if !self.ordinary.is_some_and(|ordinary| extremes.lie_within(ordinary))
            || extremes.has_zero && self.small.is_some()
        {
            return false;
        }
        let factors = Factors { values: self.values, biases: &self.biases, offsets, scales };
        let make = if self.engine.plain.dtype() == Dtype::F16 {
            make_results::<F16>
        } else {
            make_results::<Bf16>
        };
        let Some(has_inexact) =
            make(self.engine.backend, factors, tables, self.results, self.counts)
        else {
            return false;
        };
        (self.made, self.has_inexact) = (made, has_inexact);
        true
    }
}
