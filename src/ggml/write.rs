//! From values to blocks, a run at a time.

use super::anatomy::{Head, MOST_MULTIPLIERS, MOST_VALUES};
use super::block_type::{BlockType, PerType, anatomy_of};
use super::choose::{Choose, Decisions};
use super::{RUN, SINGLES};
use crate::F16;
use crate::converter::Converter;
use crate::dispatch::backend::Backend;
use crate::dispatch::transpose;
use crate::types::dtype::Format;
use crate::types::error::{Error, ErrorKind};
use crate::types::tile::{Rows, Values};
use crate::types::transposition::Transposition;
use crate::types::view::{self, Scratch, Sink};

/// The groups of a run are padded to a multiple of this, which the lanes of every vector divide.
const ABREAST: usize = if cfg!(hand_written) { 16 } else { 1 };

/// The values are whole rows of the `importances`, and `dst` has room for their blocks.
pub(super) fn write(
    converter: Converter,
    block_type: BlockType,
    (src, from): (&[u8], Format),
    importances: &[f32],
    dst: &mut [Sink],
) -> Result<(), Error> {
    let backend = converter.backend_and_tuning().0;
    let writer = BlockWriter {
        converter: Converter::new().with_backend(backend),
        backend,
        block_type,
        from,
        importances,
    };
    #[cfg(feature = "rayon")]
    {
        /// How many times as long as a conversion it takes, with a search and without.
        const SLOWNESS: [usize; 2] = [64, 8];
        let slowness = SLOWNESS[usize::from(!block_type.anatomy().is_searched())];
        if let Some(team) = converter.threads.team(src.len().saturating_mul(slowness)) {
            let len = team.part_len(src.len() / from.dtype().size()).next_multiple_of(RUN);
            let parts = (0..).step_by(len).zip(src.chunks(len * from.dtype().size()));
            let find = |parts: &mut dyn Iterator<Item = (usize, &[u8])>| {
                parts.filter_map(|(first, src)| writer.unreachable(first, src)).min()
            };
            refuse(team.run(parts.clone(), find, |a, b| a.into_iter().chain(b).min()))?;
            let parts = parts.zip(dst.chunks_mut(len / block_type.values() * block_type.bytes()));
            crate::converter::parallel::tally(team, parts, |((first, src), dst)| {
                writer.write(first, src, dst)
            });
            return Ok(());
        }
    }
    refuse(writer.unreachable(0, src)).map(|()| writer.write(0, src, dst))
}

fn refuse(unreachable: Option<usize>) -> Result<(), Error> {
    unreachable.map_or(Ok(()), |index| Err(Error::new(ErrorKind::UnreachableValue { index })))
}

/// Its methods take some of the values, and the index of the `first`.
struct BlockWriter<'a> {
    converter: Converter,
    backend: Backend,
    block_type: BlockType,
    from: Format,
    importances: &'a [f32],
}

impl BlockWriter<'_> {
    fn widen(&self, src: &[u8], singles: &mut [f32]) {
        _ = self.converter.cast_bytes(src, self.from, Sink::of(singles), SINGLES);
    }

    /// The index of the first value that is a NaN, or beyond the type's reach.
    fn unreachable(&self, first: usize, src: &[u8]) -> Option<usize> {
        let ([least, greatest], size) =
            (self.block_type.anatomy().reach(), self.from.dtype().size());
        // As unsigned integers, the bits of negative values are the greatest, and as signed ones the others.
        let is_within = |(negative, positive): (u32, i32)| {
            negative <= least.to_bits() && positive <= greatest.to_bits().cast_signed()
        };
        let mut singles = Scratch::<f32, RUN>::new();
        (first..).step_by(RUN).zip(src.chunks(RUN * size)).find_map(|(first, mut src)| {
            if self.from != SINGLES {
                let singles = singles.first(src.len() / size);
                self.widen(src, singles);
                src = view::slice_as(singles);
            }
            let extremes = vectorised!(self.backend, {
                let mut extremes = (0, 0);
                for bits in view::each::<u32>(src) {
                    extremes = (bits.max(extremes.0), bits.cast_signed().max(extremes.1));
                }
                extremes
            });
            let good =
                view::each(src).take_while(|&bits: &u32| is_within((bits, bits.cast_signed())));
            (!is_within(extremes)).then(|| first + good.count())
        })
    }

    fn write(&self, first: usize, src: &[u8], dst: &mut [Sink]) {
        let (anatomy, size) = (self.block_type.anatomy(), self.from.dtype().size());
        let [values, value_columns, importance_columns] =
            &mut [const { Scratch::<f32, RUN>::new() }; 3];
        let decisions =
            &mut Decisions { stored: [[0.0; _]; 2], units: [[1.0; _]; 2], codes: [0; _] };
        let runs = src.chunks(RUN * size).zip(dst.chunks_mut(RUN / anatomy.values * anatomy.bytes));
        for (first, (src, dst)) in (first..).step_by(RUN).zip(runs) {
            let count = src.len() / size;
            let values = values.first(count.next_multiple_of(ABREAST * anatomy.group));
            let is_weighted = anatomy.is_searched() && !self.importances.is_empty();
            let importances = importance_columns.first(if is_weighted { values.len() } else { 0 });
            if is_weighted {
                for (at, group) in
                    (first..).step_by(anatomy.group).zip(values.chunks_mut(anatomy.group))
                {
                    group.copy_from_slice(
                        &self.importances[at % self.importances.len()..][..anatomy.group],
                    );
                }
                self.transpose(values, importances);
            }
            self.widen(src, &mut values[..count]);
            values[count..].fill(0.0);
            let columns = value_columns.first(if anatomy.is_searched() { values.len() } else { 0 });
            self.transpose(values, columns);
            if !anatomy.is_searched() {
                let (values, maxima) = (
                    Values { bytes: view::slice_as(values), is_bf16: false },
                    &mut decisions.stored[0],
                );
                maxima.fill(0.0);
                self.backend.raise_maxima(
                    values,
                    (Rows::one(values.bytes.len() / 4), anatomy.group),
                    view::slice_as_mut(maxima),
                );
            }
            self.backend.run(Choose {
                anatomy,
                values,
                columns: [columns, importances],
                decisions,
            });
            self.block_type.select(Pack(decisions, dst));
        }
    }

    /// Makes a column of each group, unless `columns` is empty.
    fn transpose(&self, values: &[f32], columns: &mut [f32]) {
        let group = self.block_type.anatomy().group;
        let groups = columns.len() / group;
        if groups > 0 {
            let matrix = Transposition::new([groups, group], [4; 2], [group, groups]);
            (const { transpose::route(4) })(
                view::slice_as(values),
                Sink::of(columns),
                &matrix,
                self.backend,
            );
        }
    }
}

/// Fills some whole blocks.
struct Pack<'a>(&'a Decisions, &'a mut [Sink]);

impl PerType for Pack<'_> {
    type Output = ();

    #[inline(never)]
    fn run<const TYPE: usize>(self) {
        let (anatomy, Self(Decisions { stored, units, codes }, dst)) =
            (const { &anatomy_of(TYPE) }, self);
        let Head::Half(head) = anatomy.head else { return };
        let blocks = dst.chunks_exact_mut(anatomy.bytes).zip(codes.chunks_exact(anatomy.values));
        for (first, (dst, codes)) in (0..).step_by(anatomy.groups()).zip(blocks) {
            let block = &mut [0; MOST_VALUES][..anatomy.bytes];
            anatomy.codes.write(block, codes);
            let mut halves = [stored[0][first], stored[1][first]];
            if let Some(multipliers) = anatomy.multipliers {
                let integers = &mut [0; MOST_MULTIPLIERS][..anatomy.multiplier_count()];
                for (integers, stored) in integers.chunks_exact_mut(anatomy.groups()).zip(stored) {
                    for (integer, multiplier) in integers.iter_mut().zip(&stored[first..]) {
                        *integer = (multiplier - multipliers.range()[0] + (1 << 23) as f32)
                            .to_bits() as u8;
                    }
                }
                multipliers.write(block, integers);
                halves = [units[0][first], 0.0 - units[1][first]];
            }
            for (at, half) in [head].into_iter().chain(anatomy.offset).zip(halves) {
                block[at..at + 2].copy_from_slice(&F16::from_f32(half).to_bits().to_le_bytes());
            }
            Sink::copy(block, dst);
        }
    }
}
