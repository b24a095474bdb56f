//! From codes to values. A kernel reads most tiles in one pass. The rest go through buffers of f32:
//! the codes are widened and multiplied, and the products are converted.

use super::scales::Loaded;
use super::{Engine, SINGLES, times};
#[cfg(vector)]
use super::{
    scales::{Extremes, SAFE},
    tables::Tables,
};
use crate::converter::Infinity;
use crate::reference;
use crate::types::block_encoding::Quantized;
use crate::types::dtype::Dtype;
use crate::types::piece::Piece;
use crate::types::report::Report;
use crate::types::tile::{BLOCKS, BUFFERED, Granules, LONGEST, Tile, Tiling};
use crate::types::view::{self, Sink};
#[cfg(vector)]
use crate::{
    kernel::blocks::{loops, results::Results},
    reference::blocks::NAN,
    types::block_encoding::{Meaning, Numbers},
    types::dtype::{Endian, Format},
};

/// Values that go through f32 at a time.
const RUN: usize = BUFFERED / 4;
/// No code overflows f32 under a smaller scale.
#[cfg(vector)]
const LARGE_SCALE: f32 = f32::MAX / (1 << 21) as f32;

impl Engine<'_> {
    /// `moved` is the bytes that all threads of the call read and write.
    #[inline(never)]
    #[cfg_attr(not(vector), expect(unused_variables))]
    pub(super) fn read(
        &self,
        piece: &Piece,
        stored: Quantized<'_>,
        dst: &mut [Sink],
        counts: bool,
        moved: usize,
    ) -> Report {
        let loaded = &mut Loaded {
            indices: 0..0,
            scales: [0; BLOCKS],
            #[cfg(vector)]
            offsets: [self.default_offset(); BLOCKS],
            #[cfg(vector)]
            extremes: Extremes::default(),
        };
        #[cfg(vector)]
        let mut results = Results::EMPTY;
        #[cfg(vector)]
        let sixteen = self.sixteen_values();
        #[cfg(vector)]
        let mut tables = Tables::new(self, &sixteen, stored, counts, moved, &mut results);
        let (mut report, buffers) = (Report::default(), &mut None);
        for tile in Tiling::new(&piece.grid, 1 << LONGEST).tiles(piece) {
            let [values, codes] = self.bytes_of(&tile.values);
            let (codes, dst) = (&stored.codes[codes], &mut dst[values]);
            #[cfg(vector)]
            let done = tables
                .as_mut()
                .map_or(0, |tables| tables.read(&tile, loaded, (codes, dst), &mut report));
            #[cfg(not(vector))]
            let done = 0;
            if done < tile.values.len() {
                self.load(&tile, stored, loaded);
                let zeros = stored.zeros.map(|zeros| &zeros[tile.scales.clone()]);
                let buffers = buffers.get_or_insert_with(|| Buffers::new(self));
                for first in (done..tile.values.len()).step_by(RUN) {
                    let [values, bytes] =
                        self.bytes_of(&(first..tile.values.len().min(first + RUN)));
                    let run =
                        Run { codes: &codes[bytes], granules: tile.granules, first, loaded, zeros };
                    report += self.read_run(run, &mut dst[values], buffers, counts);
                }
            }
        }
        report
    }

    pub(super) fn load(&self, tile: &Tile<'_>, stored: Quantized<'_>, loaded: &mut Loaded) {
        if loaded.indices == tile.scales {
            return;
        }
        let scales = &mut loaded.scales[..tile.scales.len()];
        self.widen(&stored.scales[times(&tile.scales, self.encoding.scale.size())], scales);
        loaded.indices = tile.scales.clone();
        #[cfg(vector)]
        {
            loaded.extremes = self.extremes(scales);
            if let Some((zeros, integers)) = stored.zeros.zip(self.encoding.code.integers()) {
                let (zeros, offsets) = (&zeros[tile.scales.clone()], Sink::of(&mut loaded.offsets));
                self.backend.vectorised(
                    #[inline(always)]
                    || view::map(zeros, offsets, |zero| -f32::from(integers.unsigned(zero))),
                );
            }
        }
    }

    #[cfg(vector)]
    fn default_offset(&self) -> u32 {
        let zero =
            self.encoding.code.integers().map_or(0, |integers| integers.unsigned(integers.middle));
        (-f32::from(zero)).to_bits()
    }

    /// What the codes from 0 to 15 stand for, before any zero point is taken off.
    #[cfg(vector)]
    pub(super) fn sixteen_values(&self) -> [u32; 16] {
        core::array::from_fn(|code| {
            reference::blocks::value(code as u8, self.encoding.code.meaning(), Some(0))
        })
    }

    fn read_run(
        &self,
        run: Run<'_>,
        dst: &mut [Sink],
        buffers: &mut Buffers,
        counts: bool,
    ) -> Report {
        let (count, is_direct) = (
            run.codes.len() * self.encoding.code.values_in_a_byte(),
            self.plain == SINGLES && !counts,
        );
        let products = if is_direct { &mut *dst } else { Sink::of(&mut buffers.products[..count]) };
        #[cfg(vector)]
        let overflowed = match self.needs_reference(run.loaded.extremes, buffers.is_tame, counts) {
            true => self.by_reference(run, products),
            false => {
                self.by_vectors(run, (&buffers.pairs, &mut buffers.values[..count]), products);
                0
            }
        };
        #[cfg(not(vector))]
        let overflowed = self.by_reference(run, products);

        let (products, to) = (view::slice_as(&buffers.products[..count]), self.plain);
        if !counts {
            if !is_direct {
                _ = self.converter.cast_bytes(products, SINGLES, dst, to);
            }
            return Report::default();
        }
        // The conversion counts each infinity that it changes.
        let keeps_infinity =
            self.converter.infinity_after(Dtype::F32, to.dtype()) == Infinity::Kept;
        let inexact = if keeps_infinity { overflowed } else { 0 };
        self.converter.count_bytes(products, SINGLES, dst, to).unwrap_or_default()
            + Report { overflowed, inexact, ..Report::default() }
    }

    /// Returns how many products overflowed.
    fn by_reference(&self, run: Run<'_>, products: &mut [Sink]) -> usize {
        let (code, meaning) = (&self.encoding.code, self.encoding.code.meaning());
        let mut overflowed = 0;
        for (index, product) in products.chunks_exact_mut(size_of::<f32>()).enumerate() {
            let bits = match code.values_in_a_byte() {
                1 => run.codes[index],
                _ => run.codes[index / 2] >> code.nibble_shifts()[index % 2] & 15,
            };
            let block = run.granules.block_of(run.first + index);
            let value =
                reference::blocks::value(bits, meaning, run.zeros.map(|zeros| zeros[block]));
            let (bits, overflows) = reference::blocks::dequantize(value, run.loaded.scales[block]);
            Sink::copy(&bits.to_ne_bytes(), product);
            overflowed += usize::from(overflows);
        }
        overflowed
    }

    /// Only the reference survives flushing, and only it counts the products that overflow.
    #[cfg(vector)]
    fn needs_reference(&self, extremes: Extremes, is_tame: bool, counts: bool) -> bool {
        self.is_scalar()
            || self.flushes && !(is_tame && extremes.lie_within(SAFE))
            || counts && !(is_tame && extremes.greatest < LARGE_SCALE.to_bits())
    }

    #[cfg(vector)]
    fn by_vectors(
        &self,
        run: Run<'_>,
        (pairs, values): (&[[u32; 2]; 256], &mut [u32]),
        products: &mut [Sink],
    ) {
        let (code, Run { codes, granules, first, loaded, .. }) = (&self.encoding.code, run);
        let dtype = match code.meaning() {
            Meaning::Numbers(Numbers::Float(small)) => small.dtype(),
            Meaning::Numbers(Numbers::Integer(_)) | Meaning::Table(_) => None,
        };
        if let Some(dtype) = dtype {
            self.convert(codes, Format::new(dtype, Endian::NATIVE), Sink::of(values), SINGLES);
        } else if let Some(integers) = code.integers().filter(|_| code.values_in_a_byte() == 1) {
            self.backend.vectorised(
                #[inline(always)]
                || view::map(codes, Sink::of(values), |code| f32::from(integers.unsigned(code))),
            );
        } else {
            view::map(codes, Sink::of(values), |pair: u8| pairs[usize::from(pair)]);
        }
        self.backend.vectorised(
            #[inline(always)]
            || {
                loops::with_scales(
                    view::slice_as(values),
                    products,
                    (granules, first),
                    #[inline(always)]
                    |value: f32, block| {
                        let product = (value + f32::from_bits(loaded.offsets[block]))
                            * f32::from_bits(loaded.scales[block]);
                        if product.is_nan() { f32::from_bits(NAN) } else { product }
                    },
                );
            },
        );
    }
}

/// Some codes of a tile, from its value `first` on.
#[derive(Clone, Copy)]
struct Run<'a> {
    codes: &'a [u8],
    granules: Granules<'a>,
    first: usize,
    loaded: &'a Loaded,
    zeros: Option<&'a [u8]>,
}

struct Buffers {
    products: [u32; RUN],
    #[cfg(vector)]
    values: [u32; RUN],
    /// What each byte of 4-bit codes stands for.
    #[cfg(vector)]
    pairs: [[u32; 2]; 256],
    #[cfg(vector)]
    is_tame: bool,
}

impl Buffers {
    #[cfg_attr(not(vector), expect(unused_variables))]
    fn new(engine: &Engine<'_>) -> Self {
        #[cfg(vector)]
        let (sixteen, [first, second]) =
            (engine.sixteen_values(), engine.encoding.code.nibble_shifts());
        Self {
            products: [0; RUN],
            #[cfg(vector)]
            values: [0; RUN],
            #[cfg(vector)]
            pairs: core::array::from_fn(|pair| {
                [sixteen[pair >> first & 15], sixteen[pair >> second & 15]]
            }),
            #[cfg(vector)]
            is_tame: Extremes::of(&sixteen).lie_within(super::tables::TAME),
        }
    }
}
